"""Refuses a misspelt key or an impossible value before any work is done."""

import codecs
import dataclasses
import difflib
import functools
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from ml_collections import ConfigDict

from coatt_jax.config.defaults import CHOICES, MODEL_KEYS, RANGES, defaults
from coatt_jax.errors import UserError

T = TypeVar("T")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def flatten(settings: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value by its dotted key."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, ConfigDict | Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


_default_values = functools.cache(lambda: flatten(defaults()))


def pick(kind: type[T], section: ConfigDict, **others: Any) -> T:
    """A dataclass whose fields are keys of `section`, or are given."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: section[name] for name in names if name not in others}, **others)


def require_key(key: str) -> None:
    if key in (known := _default_values()):
        return
    close = difflib.get_close_matches(key, list(known), 1)
    section = (close or [key])[0].rpartition(".")[0]
    siblings = [other for other in known if other.rpartition(".")[0] == section] or known
    hint = f" Did you mean {close[0]}?" if close else ""
    raise UserError(f"There is no config key {key}.{hint} Choose from: {', '.join(siblings)}.")


def assign(config: ConfigDict, key: str, value: Any) -> None:
    """Sets a dotted key. Text is read as the type that the key has."""
    require_key(key)
    kind = type(_default_values()[key])
    try:
        if isinstance(value, str):
            value = _BOOLEANS[value.lower()] if kind is bool else kind(value)
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        config.update_from_flattened_dict({key: value})
    except (KeyError, TypeError, ValueError):
        raise UserError(f"--config.{key} takes {_KINDS[kind]}, not {value!r}.") from None


def refuse_idle(name: str, keys: Iterable[str]) -> None:
    """Refuses those of the dotted `keys` that would have no effect on the model called `name`."""
    for key in keys:
        users = [model for model, own in MODEL_KEYS.items() if key in (f"model.{k}" for k in own)]
        if users and name in MODEL_KEYS and name not in users:
            raise UserError(
                f"{key} does nothing to model.name={name}; it is for {', '.join(users)}. "
                "Leave out that key, or the variant that sets it."
            )


def validate(config: ConfigDict) -> None:
    for key, value in flatten(config).items():
        require_key(key)
        if key in CHOICES and value not in CHOICES[key]:
            raise UserError(
                f"--config.{key} cannot be {value!r}. Choose from: {', '.join(CHOICES[key])}."
            )
        low, high = RANGES.get(key, (0, math.inf))
        if isinstance(value, int | float) and not (low <= value <= high and value < math.inf):
            limit = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise UserError(f"--config.{key} must be {limit}, not {value}.")
    if config.model.kernel_size % 2 == 0:
        raise UserError("--config.model.kernel_size must be odd, to keep the image's size.")
    if config.model.rounds > 1 and config.model.attention != "alternating":
        raise UserError("Further rounds (--config.model.rounds) need alternating attention.")
    model = config.model
    if model.name == "hiecoatt" and model.rounds > 1 and model.uniform in ("image", "words"):
        raise UserError(f"A further round adds nothing with model.uniform={model.uniform}.")
    if config.train.momentum and config.train.optimizer != "rmsprop":
        raise UserError("--config.train.momentum is for train.optimizer=rmsprop alone.")
    if model.name == "grounded" and (model.attention, model.rounds) != ("alternating", 1):
        raise UserError("The `best` recipe has one round of alternating attention, and no other.")
    if model.name == "kernel_ridge" and not model.text_encoder:
        raise UserError("The `fast` variant needs --config.model.text_encoder.")
    try:
        codecs.lookup(config.data.encoding)
    except LookupError:
        raise UserError(
            f"--config.data.encoding cannot be {config.data.encoding!r}. "
            "Name a Python codec, such as utf-8, utf-16 or cp1252."
        ) from None
