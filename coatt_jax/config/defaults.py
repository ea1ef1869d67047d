"""Every config key with its default, and the values that it may take."""

import math

from ml_collections import ConfigDict

from coatt_jax.storage import default_cache

# The `model` keys that each model reads, beside its name, width and dropout.
MODEL_KEYS = {
    "hiecoatt": ("hidden", "attention", "rounds", "uniform"),
    "grounded": ("attention", "rounds", "uniform", "members", "text_encoder"),
    "kernel_ridge": ("text_encoder",),
    "abc_cnn": ("hidden", "kernel_size", "reduced_channels", "pooled_grid"),
    "lstm_qi": ("hidden",),
    "question_only": ("hidden",),
}

CHOICES = {
    "device": ("auto", "cpu", "gpu", "tpu"),
    "precision": ("auto", "bfloat16", "float32"),
    "features.placement": ("auto", "device", "stream"),
    "data.name": ("coco_qa", "daquar", "vqa_v1", "vqa_v2", "clevr", "tfds", "table", "shapes"),
    "data.train_on": ("train", "train+val"),
    "data.split_by": ("content", "name"),
    "data.answer_lists": ("auto", "votes", "any"),
    "data.language": ("en", "zh"),
    "model.name": tuple(MODEL_KEYS),
    "model.attention": ("alternating", "parallel"),
    "model.uniform": ("none", "image", "words", "word_level", "phrase_level", "question_level"),
    "train.optimizer": ("rmsprop", "adamw"),
}

# Numbers lie in [0, ∞) unless they are listed here, with their lowest and highest values.
RANGES = {
    "seed": (0, 2**31 - 1),
    "sure_precision": (1, 100),
    "data.val_fraction": (0.001, 0.9),
    "data.test_fraction": (0.001, 0.9),
    "data.max_val_questions": (1, math.inf),
    "data.max_words": (1, 1000),
    "data.scenes": (10, math.inf),
    "model.width": (1, math.inf),
    "model.hidden": (1, math.inf),
    "model.dropout": (0, 0.99),
    "model.rounds": (1, math.inf),
    "model.members": (1, math.inf),
    "model.kernel_size": (1, math.inf),
    "model.reduced_channels": (1, math.inf),
    "model.pooled_grid": (1, math.inf),
    "train.batch_size": (1, math.inf),
    "train.epochs": (1, math.inf),
    "train.patience": (1, math.inf),
    "train.tenfold_steps": (1, math.inf),
    "train.anneal_steps": (1, math.inf),
    "train.decay": (0, 0.9999),
    "train.momentum": (0, 0.9999),
}


def defaults() -> ConfigDict:
    """The paper's recipe. docs/reference/configuration.md describes each key."""
    return ConfigDict(
        {
            "seed": 0,
            "cache_dir": str(default_cache()),
            "device": "auto",
            "precision": "auto",
            "sure_precision": 90.0,
            "backbone": "timm/resnet152.tv_in1k",
            "features": {"image_size": 0, "grid": 0, "placement": "auto"},
            "data": {
                "name": "coco_qa",
                "dir": "",
                "download": True,
                "encoding": "utf-8",
                "val_fraction": 0.1,
                "max_val_questions": 10_000,
                "max_words": 26,
                "max_answers": 0,
                # DAQUAR
                "reduced": False,
                # VQA
                "train_on": "train",
                "multiple_choice": False,
                # TFDS
                "tfds_name": "",
                # One's own files; for TFDS, the splits and the fields.
                "train": "",
                "val": "",
                "test": "",
                "image_dir": "",
                "image_column": "",
                "question_column": "",
                "answer_column": "",
                "type_column": "",
                "split_column": "",
                "test_fraction": 0.1,
                "split_by": "content",
                "answer_lists": "auto",
                "skip_bad_rows": False,
                # Generated scenes
                "scenes": 1500,
                "language": "en",
            },
            "model": {
                "name": "hiecoatt",
                "width": 512,
                "hidden": 512,
                "dropout": 0.5,
                # Co-attention
                "attention": "alternating",
                "rounds": 1,
                "uniform": "none",
                "members": 1,
                "text_encoder": "",
                # ABC-CNN
                "kernel_size": 1,
                "reduced_channels": 256,
                "pooled_grid": 1,
            },
            "train": {
                "batch_size": 300,
                "epochs": 256,
                "patience": 5,
                "patience_steps": 300,
                "optimizer": "rmsprop",
                "learning_rate": 4e-4,
                "tenfold_steps": 360_000,
                "anneal_epochs": 0,
                "anneal_steps": 300,
                "decay": 0.99,
                "epsilon": 1e-8,
                "momentum": 0.0,
                "weight_decay": 0.0,
                "soft_targets": False,
                "share_images": True,
                "calibrate": False,
                "save_seconds": 120.0,
            },
        }
    )
