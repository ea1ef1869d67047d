import dataclasses
import json
import os
import shutil
import subprocess
import sys

import huggingface_hub.constants
import huggingface_hub.errors
import jax
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from coatt_jax.encoders.encoder import Encoder, EncoderSpec, resolve
from coatt_jax.encoders.siglip_text import head_weights, tokenize
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.errors import UserError
from coatt_jax.storage import Folder

PHOTOS = [
    Image.fromarray(pixels)
    for pixels in np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
]


def write_siglip(folder, seed=0, **changes):
    """A one-block SigLIP of width 8 that gives a 2 × 2 grid."""
    layer = "encoder.layers.0"
    weights = {
        "embeddings.patch_embedding": (8, 3, 16, 16),
        "post_layernorm": (8,),
        **{f"{layer}.layer_norm{n}": (8,) for n in (1, 2)},
        **{f"{layer}.mlp.fc{n}": (8, 8) for n in (1, 2)},
        **{f"{layer}.self_attn.{name}_proj": (8, 8) for name in ("q", "k", "v", "out")},
    }
    shapes = {"embeddings.position_embedding.weight": (4, 8)}
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(seed)
    tensors = {f"vision_model.{k}": random.standard_normal(v, "f") for k, v in shapes.items()}
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "image_size": 32}
    config = {"model_type": "siglip", "vision_config": sizes | {"num_hidden_layers": 1} | changes}
    target = Folder(folder)
    target.write_json("config.json", config)
    preprocessor = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "resample": 3}
    target.write_json("preprocessor_config.json", preprocessor)
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.fixture
def tiny(tmp_path):
    return write_siglip(tmp_path / "tiny")


def spec_of(backbone, **options):
    return resolve(str(backbone), **{"precision": "float32", **options})


def encode(spec, photos=PHOTOS):
    encoder = Encoder(spec)
    features = encoder.encode([encoder.pixels(photo) for photo in photos])
    assert features.dtype == ml_dtypes.bfloat16
    assert features.shape == (len(photos), *spec.shape)
    return features.astype(np.float32)


def test_patches_are_centred_pixels_in_reading_order():
    spec = spec_of("patches")
    assert spec.shape == (16, 768)
    expected = np.asarray(PHOTOS[0])[16:32, 32:48].ravel() / 128 - 1
    np.testing.assert_allclose(encode(spec)[0, 6], expected, atol=1e-6)
    assert not encode(spec, [Image.new("RGB", (90, 30), (128, 128, 128))]).any()
    assert spec_of("patches", image_size=96).shape == (36, 768)
    assert encode(spec, []).size == 0


def test_photos_are_stretched_not_cropped():
    wide = Image.new("RGB", (640, 64), "black")
    wide.paste("white", (0, 0, 160, 64))
    brightness = encode(spec_of("patches"), [wide])[0].mean(-1).reshape(4, 4)
    np.testing.assert_allclose(brightness, [[1, -1, -1, -1]] * 4, atol=0.05)


@pytest.mark.parametrize("grid", [1, 2, 3])
def test_a_coarser_grid_averages_by_area(grid):
    fine = encode(spec_of("patches")).reshape(5, 4, 4, -1).repeat(grid, 1).repeat(grid, 2)
    expected = fine.reshape(5, grid, 4, grid, 4, -1).mean((2, 4)).reshape(5, grid**2, -1)
    np.testing.assert_allclose(encode(spec_of("patches", grid=grid)), expected, atol=4e-3)


def test_joined_backbones_share_the_first_one_s_grid(tiny):
    alone = [encode(spec_of(tiny)), encode(spec_of("patches", grid=2))]
    np.testing.assert_array_equal(encode(spec_of(f"{tiny}+patches")), np.concatenate(alone, -1))


def test_features_do_not_depend_on_neighbours_or_device(tiny):
    script = """
import sys, numpy as np
from coatt_jax.encoders.encoder import Encoder, resolve
encoder = Encoder(resolve(sys.argv[1], precision="bfloat16"))
assert encoder.batch_size == 3
pixels = [(x,) for x in np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)]
together = encoder.encode(pixels)
assert len({x.tobytes() for x in together}) == 5
assert together.tobytes() == b"".join(encoder.encode([x]).tobytes() for x in pixels)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script, tiny], env=environment, check=True)


def simulate_accelerators(monkeypatch, device_count, free_bytes):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices()[:1] * device_count)
    monkeypatch.setattr("coatt_jax.encoders.encoder.data_mesh", list)
    monkeypatch.setattr("coatt_jax.encoders.encoder.free_bytes", lambda mesh: free_bytes)


@pytest.mark.parametrize(
    ("image_size", "stride", "device_count", "free_gigabytes", "expected"),
    [
        (448, 32, 1, 63, 128),
        (448, 32, 1, 12, 16),
        (448, 32, 1, 0, 16),  # No memory statistics.
        (448, 32, 8, 63, 8 * 32),  # Bounded by host memory.
        (224, 16, 1, 63, 256),
        (896, 32, 1, 63, 32),
        (896, 14, 1, 63, 4),  # Attention over 4,096 regions.
        (2048, 16, 2, 12, 2),
    ],
)
def test_batch_size_follows_memory_and_image_size(
    image_size, stride, device_count, free_gigabytes, expected, monkeypatch
):
    spec, grid = spec_of("patches"), image_size // stride
    backbone = dataclasses.replace(
        spec.backbones[0], image_size=image_size, grid=grid, channels=2048
    )
    simulate_accelerators(monkeypatch, device_count, free_gigabytes * 10**9)
    assert Encoder(EncoderSpec((backbone,), 14, "bfloat16")).batch_size == expected


@pytest.mark.parametrize(
    ("photos", "batches"),
    [(1, [(1, 1)]), (2, [(8, 8)]), (17, [(8, 32)]), (128, [(8, 128)]), (129, [(8, 128)] * 2)],
)
def test_only_photos_after_a_full_batch_are_padded_to_one(photos, batches, monkeypatch):
    spec, ran = spec_of("patches"), []

    def compile(self, devices):
        return lambda pixels: ran.append((len(devices), len(pixels[0]))) or pixels[0]

    simulate_accelerators(monkeypatch, device_count=8, free_bytes=160 << 20)
    monkeypatch.setattr(Encoder, "_compile", compile)
    features = Encoder(spec).encode([(np.full((1, 1), i),) for i in range(photos)])
    assert features[:, 0, 0].tolist() == [*range(photos)]
    assert ran == batches


def test_the_fingerprint_follows_the_features_not_the_path(tiny, tmp_path):
    spec = spec_of(tiny)
    assert EncoderSpec.from_json(json.loads(json.dumps(spec.to_json()))) == spec
    assert spec_of(shutil.copytree(tiny, tmp_path / "a+b")).fingerprint == spec.fingerprint
    others = [
        spec_of(write_siglip(tmp_path / "retrained", seed=1)),
        spec_of(write_siglip(tmp_path / "edited", layer_norm_eps=0.1)),
        spec_of(tiny, grid=1),
        spec_of(tiny, image_size=64, grid=2),
        spec_of(tiny, precision="bfloat16"),
        spec_of(f"{tiny}+patches"),
        dataclasses.replace(spec, version=0),
    ]
    assert len({each.fingerprint for each in [spec, *others]}) == 8


def test_a_bundle_works_after_a_move(tiny, tmp_path):
    spec = spec_of(f"{tiny}+patches")
    expected = encode(spec)
    saved = spec.bundle(Folder(tmp_path / "model")).to_json()
    assert str(tmp_path) not in json.dumps(saved)
    shutil.rmtree(tiny)
    moved = EncoderSpec.from_json(saved).locate(Folder((tmp_path / "model").rename(tmp_path / "b")))
    assert moved.fingerprint == spec.fingerprint
    np.testing.assert_array_equal(encode(moved), expected)


def test_a_bundle_works_from_a_bucket(tiny, tmp_path):
    bucket = Folder(f"memory://{tmp_path.name}")
    spec = spec_of(tiny)
    np.testing.assert_array_equal(encode(spec.bundle(bucket).locate(bucket)), encode(spec))
    bucket.clear()


def test_a_cached_hub_backbone_needs_no_network(tiny, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub" / "models--lab--tiny", "a" * 40
    shutil.copytree(tiny, repository / "snapshots" / commit)
    Folder(repository).write("refs/main", commit.encode())

    def offline(*args, **kwargs):
        raise huggingface_hub.errors.LocalEntryNotFoundError("offline")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    spec = spec_of("lab/tiny")
    assert spec.backbones[0].revision == commit
    assert spec.bundle(Folder(tmp_path / "model")) == spec
    np.testing.assert_array_equal(encode(spec), encode(spec_of(tiny)))
    with pytest.raises(UserError, match="Cannot get config.json of lab/other.*SigLIP"):
        spec_of("lab/other")


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        ("resnet50", {}, "no backbone or folder named 'resnet50'.*timm/resnet50.a1_in1k"),
        ("patches+", {}, "no backbone or folder named ''"),
        ("patches", {"image_size": 70}, "not a multiple of 16"),
        ("patches", {"image_size": 16_000}, "from 0 to 2048"),
        ("patches", {"grid": 5}, "grid must be from 0 to 4"),
    ],
)
def test_bad_settings_are_refused(backbone, options, message):
    with pytest.raises(UserError, match=message):
        spec_of(backbone, **options)


@pytest.mark.parametrize(
    "config",
    [
        {"architecture": "resnet50d"},
        {"architecture": "vgg16_bn"},
        {"architecture": "resnet50", "model_args": {"output_stride": 8}},
        {"model_type": "resnet", "downsample_in_bottleneck": True},
        {"model_type": "dinov2", "use_swiglu_ffn": True},
        {"model_type": "dinov2_with_registers"},
        {"model_type": "vit"},
    ],
)
def test_look_alikes_are_refused(config, tiny):
    Folder(tiny).write_json("config.json", config)
    with pytest.raises(UserError, match="unsupported network.*--config.backbone takes"):
        spec_of(tiny)


@pytest.mark.parametrize(
    "changes", [{"num_hidden_layers": 0}, {"num_hidden_layers": 2}, {"intermediate_size": 16}]
)
def test_weights_that_do_not_fit_their_config_are_refused(changes, tmp_path):
    with pytest.raises(UserError, match="do not fit its config"):
        encode(spec_of(write_siglip(tmp_path, **changes)))


def test_weights_saved_in_bfloat16_load(tiny):
    expected = encode(spec_of(tiny, precision="bfloat16"))
    tensors = load_file(tiny / "model.safetensors")
    narrow = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in tensors.items()}
    save_file(narrow, tiny / "model.safetensors")
    np.testing.assert_array_equal(encode(spec_of(tiny, precision="bfloat16")), expected)


def test_changed_damaged_or_missing_weights_are_refused(tiny):
    spec = spec_of(tiny)
    (tiny / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="has changed"):
        encode(spec)
    with pytest.raises(UserError, match="model.safetensors of .* is damaged"):
        encode(spec_of(tiny))
    (tiny / "model.safetensors").unlink()
    with pytest.raises(UserError, match="has no model.safetensors"):
        spec_of(tiny)


def test_texts_are_lower_cased_ended_cut_and_padded(tiny):
    pieces = [[piece, -1.0] for piece in ("<pad>", "</s>", "<unk>", "▁red", "▁cat")]
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"id": "</s>", "type_id": 0}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "Unigram", "unk_id": 2, "vocab": pieces},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, {"SpecialToken": end}],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
        },
    }
    Folder(tiny).write_json("tokenizer.json", tokenizer)
    Folder(tiny).write_json("tokenizer_config.json", {"pad_token": "<pad>"})
    ids = tokenize(Checkpoint.find(str(tiny)), ["Red CAT?", "", "cat cat red red red"], 4)
    assert ids.tolist() == [[3, 4, 1, 0], [1, 0, 0, 0], [4, 4, 3, 1]]


def test_only_siglip_has_a_pooling_head():
    with pytest.raises(UserError, match="not a SigLIP checkpoint"):
        head_weights("patches", "")


def test_a_hub_timeout_is_a_short_error(monkeypatch):
    class ReadTimeout(Exception):
        pass

    def hang(*_, **__):
        raise ReadTimeout

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hang)
    with pytest.raises(UserError, match=r"Cannot get config.json of a/b .*\(ReadTimeout\)"):
        spec_of("a/b")
