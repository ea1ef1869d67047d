"""The `model/` folder: all that is needed to answer, as JSON and safetensors."""

import dataclasses
import functools
import json
from typing import Any

import flax
import flax.linen as nn
import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from coatt_jax import models
from coatt_jax.devices.precision import has_fast_bfloat16
from coatt_jax.encoders.encoder import EncoderSpec
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.errors import UserError
from coatt_jax.hashes import digest
from coatt_jax.metrics.blind import BlindBaseline
from coatt_jax.models.abstention import AbstentionPolicy
from coatt_jax.photos.known import KnownPhotos
from coatt_jax.pipeline.reading import QuestionEncoder
from coatt_jax.storage import Folder
from coatt_jax.text import AnswerVocabulary, WordVocabulary
from coatt_jax.workdir import card
from coatt_jax.workdir.migrations import migrate_format_2

FORMAT_VERSION = 3
DESCRIPTION, WEIGHTS, TRAINING = "model.json", "weights.safetensors", "training.safetensors"
TEXT_ENCODER = "text_encoder"  # The copy of one that came from a folder.
_REMEDY = "Copy it again, or repeat the training command, which exports it again."


@dataclasses.dataclass(frozen=True)
class SavedModel:
    settings: dict[str, Any]  # The config's `model` section.
    encoder: EncoderSpec
    words: WordVocabulary
    answers: AnswerVocabulary
    max_words: int
    temperature: float
    variables: dict[str, Any]  # Flax collections of NumPy arrays.
    # What honest scores need to know of training. Format 1 has neither.
    photos: KnownPhotos | None = None
    blind: BlindBaseline | None = None
    split_by: str = "name"
    own_module: models.ModuleFactory | None = None  # Code is not saved, so it is given again.
    text_encoder: Checkpoint | None = None
    prototypes: np.ndarray | None = None  # With a text encoder: see `QuestionEncoder`.
    abstention: AbstentionPolicy | None = None

    @property
    def module(self) -> nn.Module:
        sizes = len(self.words), len(self.answers)
        precision, layer_count = self.encoder.precision, self.encoder.layer_count
        return models.build(self.settings, *sizes, precision, self.own_module, layer_count)

    @functools.cached_property
    def question_encoder(self) -> QuestionEncoder:
        encoder = (
            TextEncoder(self.text_encoder, self.encoder.precision) if self.text_encoder else None
        )
        return QuestionEncoder(self.words, self.max_words, encoder, self.prototypes)

    def save(self, folder: Folder) -> None:
        """The description comes last and names the others' hashes, so a cut save is never read."""
        assert self.photos and self.blind
        for name in (card.DATA, card.TEXT):  # They describe the model that this one replaces.
            folder.remove(name)
        blind = {name: x for name, x in vars(self.blind).items() if name != "answers"}
        known: dict[str, Any] = {"photos": vars(self.photos), "blind": blind}
        known |= {} if self.prototypes is None else {"prototypes": self.prototypes}
        known |= {"doubt": self.abstention.to_arrays()} if self.abstention else {}
        trees, text = {WEIGHTS: self.variables, TRAINING: known}, self.text_encoder
        if text and text.is_folder:
            text.copy_to(folder / TEXT_ENCODER)
            text = Checkpoint(TEXT_ENCODER, text.revision)
        hashes = {}
        for name, tree in trees.items():
            flat = traverse_util.flatten_dict(tree, sep="/")
            content = safetensors.numpy.save({k: np.asarray(x, order="C") for k, x in flat.items()})
            folder.write(name, content)
            hashes[name] = digest(content, 64)
        description = {
            "format_version": FORMAT_VERSION,
            "model": self.settings,
            "encoder": self.encoder.bundle(folder).to_json(),
            "text_encoder": text and vars(text),
            "max_words": self.max_words,
            "temperature": self.temperature,
            "split_by": self.split_by,
            "files": hashes,
            "answers": self.answers.answers,
            "words": self.words.words,
            "verbatim_tokens": self.words.verbatim,
            "question_only_answers": self.blind.answers,
        }
        folder.write_json(DESCRIPTION, description | {"sha256": _checksum(description)})

    @classmethod
    def open(cls, folder: Folder, own_module: models.ModuleFactory | None = None) -> "SavedModel":
        """`folder` is a `model/` folder or the workdir that holds one."""
        if folder.exists(f"model/{DESCRIPTION}"):
            folder = folder / "model"
        if not (folder.exists(DESCRIPTION) and folder.exists(WEIGHTS)):
            raise UserError(
                f"{folder} is not a saved model: it needs {DESCRIPTION} and {WEIGHTS}. "
                "Name the model/ folder of a finished run."
            )
        changed = UserError(f"{folder}/{DESCRIPTION} is damaged or has been edited. {_REMEDY}")
        try:
            description = dict(folder.read_json(DESCRIPTION))
            if (version := description["format_version"]) > FORMAT_VERSION:
                raise UserError(
                    f"{folder} has format {version}, and this coatt_jax reads up to "
                    f"{FORMAT_VERSION}. Upgrade coatt_jax."
                )
            if version == 1:
                description["files"] = {WEIGHTS: description["weights_sha256"]}
            elif description.pop("sha256") != _checksum(description):
                raise changed
            saved = cls._read(folder, description, own_module)
        except UserError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise changed from error
        if version == 1 and not saved._fits_its_weights():
            raise changed
        return saved

    @classmethod
    def _read(cls, folder: Folder, description: dict[str, Any], own_module: Any) -> "SavedModel":
        if (description["model"]["name"] == models.OWN) != bool(own_module):
            raise UserError(
                f"{folder} holds one of coatt_jax's own models, so it takes no `module`."
                if own_module
                else f"{folder} was trained with your own module: coatt_jax.load(path, module=...)."
            )
        trees = {}
        for name, expected in description["files"].items():
            if not folder.exists(name) or digest(content := folder.read(name), 64) != expected:
                raise UserError(f"{folder}/{name} is missing or damaged. {_REMEDY}")
            trees[name] = traverse_util.unflatten_dict(safetensors.numpy.load(content), sep="/")
        if description["format_version"] == 2:
            migrate_format_2(trees[WEIGHTS], trees[TRAINING])
        known, text = trees.get(TRAINING), description.get("text_encoder")
        if text and (text := Checkpoint(**text)).is_folder:
            text = Checkpoint(f"{folder.local or folder}/{TEXT_ENCODER}", text.revision)
        return cls(
            description["model"],
            EncoderSpec.from_json(description["encoder"]).locate(folder),
            WordVocabulary(description["words"], description.get("verbatim_tokens", False)),
            AnswerVocabulary(description["answers"]),
            description["max_words"],
            description["temperature"],
            trees[WEIGHTS],
            known and KnownPhotos(**known["photos"]),
            known and BlindBaseline(**known["blind"], answers=description["question_only_answers"]),
            description.get("split_by", "name"),
            own_module,
            text,
            known["prototypes"] if known and text else None,
            AbstentionPolicy.from_arrays(known["doubt"]) if known and "doubt" in known else None,
        )

    def _fits_its_weights(self) -> bool:
        """All that can be checked of format 1, which has no checksum of its description."""
        inputs = np.zeros((1, *self.encoder.shape), np.float32), np.ones((1, 1), np.int32)
        try:
            output: Any = jax.eval_shape(self.module.apply, self.variables, *inputs)
        except (flax.errors.FlaxError, KeyError, TypeError, ValueError):
            return False
        return output.logits.shape[1] == len(self.answers)

    def for_this_machine(self) -> "SavedModel":
        """Computes in float32 where that is the faster type."""
        encoder = dataclasses.replace(self.encoder, precision="float32")
        return self if has_fast_bfloat16() else dataclasses.replace(self, encoder=encoder)


def _checksum(description: dict[str, Any]) -> str:
    """Of the values, so that other line ends or indents do no harm."""
    return digest(json.dumps(description, sort_keys=True).encode(), 64)
