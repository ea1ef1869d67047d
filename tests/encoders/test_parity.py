"""The backbones against timm and transformers, in float32."""

import json

import jax
import numpy as np
import pytest
from PIL import Image

from coatt_jax.encoders import loading, siglip_text
from coatt_jax.encoders.encoder import Encoder, features, resolve
from coatt_jax.encoders.minilm import TextEncoder
from coatt_jax.encoders.weights import Checkpoint
from coatt_jax.photos.decoding import load_image

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

SIGLIP = "google/siglip-base-patch16-224"


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def photo(real_data):
    return load_image(min((real_data / "daquar" / "nyu_depth_images").iterdir()))


@pytest.fixture(scope="module")
def siglip():
    return transformers.AutoModel.from_pretrained(SIGLIP).eval()


def error(ours, theirs):
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape
    return np.linalg.norm(np.asarray(ours, np.float32) - theirs) / np.linalg.norm(theirs)


def our_features(backbone, photo, size=0):
    """What the encoder computes, before it is rounded for the store."""
    spec = resolve(str(backbone), image_size=size, precision="float32")
    module, params = loading.load(spec.backbones[0], "float32")
    (pixels,) = Encoder(spec).pixels(photo)
    # Without an outer jit, layers of one shape are compiled once for all the tests.
    return features(spec, [module], [params], [pixels[None]])


def their_input(photo, size, resample, mean, std):
    pixels = (np.asarray(photo.resize((size, size), resample)) / 255 - mean) / std
    return torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]


def timm_features(network, photo, size):
    config = network.pretrained_cfg
    resample = Image.Resampling[config["interpolation"].upper()]
    images = their_input(photo, size, resample, config["mean"], config["std"])
    return network.eval().forward_features(images).flatten(2).mT


def transformers_input(name, photo, size):
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return their_input(photo, size, processor.resample, processor.image_mean, processor.image_std)


@pytest.mark.parametrize("name", ["vgg16.tv_in1k", "resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_timm_weights(name, photo):
    theirs = timm_features(timm.create_model(name, pretrained=True), photo, 448)
    assert theirs.shape[1] == 196
    assert error(our_features(f"timm/{name}", photo), theirs) < 1e-3


@pytest.mark.parametrize("name", ["vgg19", "resnet34", "resnet101", "resnet152"])
def test_random_weights_from_a_folder(name, photo, tmp_path):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    slim = {"mlp_ratio": 1 / 512} if name == "vgg19" else {}  # Shrinks only the classifier.
    network = timm.create_model(name, **slim)
    for key, tensor in network.state_dict().items():
        if tensor.ndim == 1:  # timm starts each block's last scale at 0, which hides the block.
            positive = key.endswith(("weight", "running_var"))
            tensor.uniform_(*((0.5, 1.0) if positive else (-0.1, 0.1)))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": name, "pretrained_cfg": network.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert error(our_features(tmp_path, photo, 96), timm_features(network, photo, 96)) < 1e-3


def test_transformers_resnet(photo):
    name = "microsoft/resnet-50"
    theirs = transformers.AutoModel.from_pretrained(name)(transformers_input(name, photo, 448))
    assert error(our_features(name, photo), theirs.last_hidden_state.flatten(2).mT) < 1e-3


def test_dinov2(photo):
    name = "facebook/dinov2-small"
    theirs = transformers.AutoModel.from_pretrained(name)(transformers_input(name, photo, 224))
    assert error(our_features(name, photo), theirs.last_hidden_state[:, 1:]) < 1e-3


def test_siglip_image_tower_and_head(siglip, photo):
    theirs = siglip.vision_model(transformers_input(SIGLIP, photo, 224))
    ours = our_features(SIGLIP, photo)
    assert error(ours, theirs.last_hidden_state) < 1e-3

    head = siglip_text.head_weights(SIGLIP, Checkpoint.find(SIGLIP).revision)
    pooled = jax.jit(head.module.apply)({"params": head.params}, ours)
    assert error(pooled, theirs.pooler_output) < 1e-3
    assert head.logit_scale == siglip.logit_scale.item()
    assert head.logit_bias == siglip.logit_bias.item()


def test_siglip_at_another_size(siglip, photo):
    theirs = siglip.vision_model(
        transformers_input(SIGLIP, photo, 96), interpolate_pos_encoding=True
    )
    assert error(our_features(SIGLIP, photo, 96), theirs.last_hidden_state) < 1e-3


def test_siglip_text_tower(siglip):
    texts = ["What's on the TABLE?", "two  black/white cats", "café 007", "", "红色", "long " * 80]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SIGLIP)
    ids = tokenizer(texts, padding="max_length", truncation=True, return_tensors="pt").input_ids
    checkpoint = Checkpoint.find(SIGLIP)
    np.testing.assert_array_equal(siglip_text.tokenize(checkpoint, texts, 64), ids)
    ours = siglip_text.embed_texts(SIGLIP, checkpoint.revision, texts, "float32")
    assert error(ours, siglip.text_model(ids).pooler_output) < 1e-3


def test_the_text_encoder():
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    texts = ["What's on the TABLE?", "沙发的右边是什么", "café 007", "long " * 100]
    encoder, theirs = (
        TextEncoder(Checkpoint.find(name), "float32"),
        transformers.AutoModel.from_pretrained(name),
    )
    ids = [list(encoder.tokenizer.encode(text).ids) for text in texts]
    assert ids == transformers.AutoTokenizer.from_pretrained(name)(texts).input_ids
    for each, ours in zip(ids, encoder.states(ids), strict=True):
        assert error(ours[None], theirs(torch.tensor([each])).last_hidden_state) < 1e-3
