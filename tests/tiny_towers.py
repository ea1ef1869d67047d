"""Checkpoints of a few kilobytes with random weights, in the layouts of the real ones."""

import json
import string

import numpy as np
import safetensors.numpy

WIDTH = 8


def _layers(shapes, rng):
    """A weight of each shape, with its bias. One of a single axis is a norm's."""
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = rng.normal(
            len(shape) == 1, np.prod(shape[1:]) ** -0.5 / 2, shape
        )
        tensors[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    return tensors


def _write(folder, tensors, **files):
    folder.mkdir(parents=True)
    arrays = {name: np.float32(x) for name, x in tensors.items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)


def _tokenizer(first=()):
    """One token for each letter, and an end mark."""
    letters = string.ascii_lowercase + string.digits
    tokens = ["<pad>", "</s>", "<unk>", "<s>", *letters, *(f"##{each}" for each in letters)]
    marks = [{"SpecialToken": {"id": mark, "type_id": 0}} for mark in (*first, "</s>")]
    single = [*marks[:-1], {"Sequence": {"id": "A", "type_id": 0}}, marks[-1]]
    special = {m: {"id": m, "ids": [tokens.index(m)], "tokens": [m]} for m in ("<s>", "</s>")}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": single + [{"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": special,
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "<unk>",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: i for i, token in enumerate(tokens)},
        },
    }


def siglip(folder, image_size=32, patch_size=8, text_length=16):
    rng, square, norm = np.random.default_rng(0), (WIDTH, WIDTH), (WIDTH,)
    block = {f"self_attn.{name}_proj": square for name in ("q", "k", "v", "out")}
    block |= {"layer_norm1": norm, "layer_norm2": norm, "mlp.fc1": square, "mlp.fc2": square}
    head = {"attention.out_proj": square, "layernorm": norm, "mlp.fc1": square, "mlp.fc2": square}
    shapes = {
        **{
            f"{t}_model.encoder.layers.0.{k}": v
            for t in ("vision", "text")
            for k, v in block.items()
        },
        **{f"vision_model.head.{name}": shape for name, shape in head.items()},
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, patch_size, patch_size),
        "vision_model.post_layernorm": norm,
        "text_model.final_layer_norm": norm,
        "text_model.head": square,
    }
    others = {
        "vision_model.embeddings.position_embedding.weight": (
            (image_size // patch_size) ** 2,
            WIDTH,
        ),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.token_embedding.weight": (76, WIDTH),
        "text_model.embeddings.position_embedding.weight": (text_length, WIDTH),
        "logit_scale": (1,),
        "logit_bias": (1,),
    }
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    vision = sizes | {"image_size": image_size, "patch_size": patch_size}
    return _write(
        folder,
        _layers(shapes, rng) | {name: rng.normal(0, 0.3, shape) for name, shape in others.items()},
        config={"model_type": "siglip", "vision_config": vision, "text_config": sizes},
        preprocessor_config={"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "resample": 3},
        tokenizer=_tokenizer(),
        tokenizer_config={"pad_token": "<pad>"},
    )


def bert(folder):
    rng, square, norm = np.random.default_rng(1), (WIDTH, WIDTH), (WIDTH,)
    layer = {f"attention.self.{name}": square for name in ("query", "key", "value")}
    layer |= {f"{name}.dense": square for name in ("attention.output", "intermediate", "output")}
    layer |= {"attention.output.LayerNorm": norm, "output.LayerNorm": norm}
    shapes = {f"encoder.layer.0.{name}": shape for name, shape in layer.items()}
    tables = {"word": (76, 1), "position": (128, 0.1), "token_type": (2, 0.1)}
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "layer_norm_eps": 1e-12}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    return _write(
        folder,
        _layers(shapes | {"embeddings.LayerNorm": norm}, rng)
        | {
            f"embeddings.{k}_embeddings.weight": rng.normal(0, s, (n, WIDTH))
            for k, (n, s) in tables.items()
        },
        config={"model_type": "bert", "hidden_act": "gelu", **sizes},
        tokenizer=_tokenizer(["<s>"]),
    )
