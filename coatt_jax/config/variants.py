"""Named changes to a config, written after a colon: `coco_qa:parallel,vgg`."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from coatt_jax.config.checks import assign, refuse_idle
from coatt_jax.config.defaults import MODEL_KEYS, defaults
from coatt_jax.errors import UserError

Settings = Mapping[str, Any]

_TOWERS: Settings = {
    "backbone": "google/siglip2-base-patch16-224",
    "model.text_encoder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "data.max_words": 1000,
    "train.batch_size": 128,
    "train.soft_targets": True,
}

VARIANTS: dict[str, Settings] = {
    "best": {
        **_TOWERS,
        "model.name": "grounded",
        "model.attention": "alternating",
        "model.width": 64,
        "model.members": 4,
        "model.dropout": 0.5,
        "train.epochs": 300,  # Enough for `train.anneal_steps` when an epoch is one step.
        "train.optimizer": "adamw",
        "train.learning_rate": 0.02,
        "train.weight_decay": 1.0,
        "train.anneal_epochs": 10,
        "train.share_images": False,
        "train.calibrate": True,
    },
    "fast": {**_TOWERS, "model.name": "kernel_ridge"},
    "alternating": {"model.attention": "alternating"},
    "parallel": {"model.attention": "parallel"},
    "two_rounds": {"model.attention": "alternating", "model.rounds": 2},
    "vgg": {"backbone": "timm/vgg19.tv_in1k"},
    "resnet": {"backbone": "timm/resnet152.tv_in1k"},
    "abc_cnn": {"model.name": "abc_cnn"},
    "lstm_qi": {"model.name": "lstm_qi"},
    "question_only": {"model.name": "question_only"},
    "image_attention_only": {"model.uniform": "words"},
    "question_attention_only": {"model.uniform": "image"},
    "no_question_level": {"model.uniform": "question_level"},
    "no_phrase_level": {"model.uniform": "phrase_level"},
    "no_word_level": {"model.uniform": "word_level"},
    "soft_targets": {"train.soft_targets": True},
}


def configure(settings: Settings, variants: str = "", **own: Settings) -> ConfigDict:
    """The defaults, changed by `settings` and then by each of the comma-separated `variants`.

    `own` adds variants, or adds settings to the common variant of that name.
    """
    config, known = defaults(), sorted({*VARIANTS, *own})
    changes = dict(settings)
    refuse_idle(changes.get("model.name", config.model.name), changes)
    for name in filter(None, map(str.strip, variants.split(","))):
        if name not in known:
            raise UserError(f"There is no variant {name!r}. Choose from: {', '.join(known)}.")
        changes |= {**VARIANTS.get(name, {}), **own.get(name, {})}
    for key, value in changes.items():
        assign(config, key, value)
    return config


def get_text_encoder_name(model: Settings) -> str:
    """From a config's `model` section. Empty for a model that reads word ids alone."""
    return model["text_encoder"] if "text_encoder" in MODEL_KEYS.get(model["name"], ()) else ""


def count_folds(model: Settings) -> int:
    """The cross-validation folds of the model that a config's `model` section describes, or 1."""
    if not get_text_encoder_name(model):
        return 1
    return model["members"] if model["name"] == "grounded" else VARIANTS["best"]["model.members"]
