"""Finds a config file by its path or its name, and applies the command line to it."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from coatt_jax.config.checks import assign, refuse_idle, validate
from coatt_jax.config.variants import VARIANTS
from coatt_jax.errors import UserError


def shipped() -> dict[str, Path]:
    """The configs inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def run_name(spec: str) -> str:
    """`configs/coco_qa.py:parallel,vgg` is named `coco_qa-parallel-vgg`."""
    file, _, variants = spec.partition(":")
    return "-".join([Path(file).stem, *filter(None, variants.split(","))])


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The checked config for `FILE[:VARIANTS]` or `NAME[:VARIANTS]`, with dotted `overrides`."""
    file, _, variants = spec.partition(":")
    path = shipped().get(file, Path(file).expanduser())
    if not path.is_file():
        raise UserError(
            f"There is no config {file}. Name a file or one of: {', '.join(shipped())}."
        )
    get_config = runpy.run_path(str(path)).get("get_config") if path.suffix == ".py" else None
    if get_config is None:
        raise UserError(f"{path} is not a config: a Python file that defines get_config().")
    config = get_config(variants) if variants else get_config()
    for key, value in (overrides or {}).items():
        assign(config, key, value)
    validate(config)
    # A variant that names a model brings that model's settings, which a later one may not need.
    asked = [VARIANTS.get(name.strip(), {}) for name in variants.split(",")]
    for settings in (*(each for each in asked if "model.name" not in each), overrides or {}):
        refuse_idle(config.model.name, settings)
    return config.lock()
