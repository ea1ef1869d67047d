import pytest

from coatt_jax.config import defaults, flatten, load_config, run_name
from coatt_jax.config.files import shipped
from coatt_jax.config.variants import VARIANTS
from coatt_jax.errors import UserError


@pytest.mark.parametrize("name", shipped())
def test_every_config_takes_every_common_variant(name):
    for variant, settings in VARIANTS.items():
        config = load_config(f"{name}:{variant}")
        assert config.model.name == settings.get("model.name", "hiecoatt")


def test_custom_is_the_best_recipe_unless_a_variant_is_named():
    assert flatten(load_config("custom")) == flatten(load_config("custom:best"))
    assert load_config("custom:parallel").train.optimizer == "rmsprop"


def test_coco_qa_is_the_papers_best_row():
    config = load_config("coco_qa")
    assert (config.backbone, config.model.attention) == ("timm/resnet152.tv_in1k", "alternating")
    assert (config.train.learning_rate, config.train.batch_size) == (4e-4, 300)
    assert (config.model.hidden, load_config("vqa_v1").model.hidden) == (512, 1024)


def test_a_path_variants_and_overrides_apply_in_that_order():
    overrides = {"train.epochs": "3", "data.download": "False", "model.attention": "alternating"}
    config = load_config(f"{shipped()['coco_qa']}:parallel,vgg", overrides)
    assert (config.backbone, config.model.attention) == ("timm/vgg19.tv_in1k", "alternating")
    assert (config.train.epochs, config.data.download) == (3, False)
    assert run_name("configs/coco_qa.py:parallel,vgg") == "coco_qa-parallel-vgg"


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("coco", {}, "one of: clevr, coco_qa"),
        ("coco_qa:paralel", {}, "Choose from: .*parallel"),
        ("coco_qa", {"train.epoch": "1"}, "Did you mean train.epochs"),
        ("coco_qa", {"model": "abc_cnn"}, "no config key model"),
        ("coco_qa", {"model.attention": "serial"}, "alternating, parallel"),
        ("coco_qa", {"train.epochs": "many"}, "whole number"),
        ("coco_qa", {"train.epochs": "0"}, "at least 1"),
        ("coco_qa", {"train.learning_rate": "nan"}, "at least 0"),
        ("coco_qa", {"data.download": "maybe"}, "true or false"),
        ("coco_qa", {"model.kernel_size": "2"}, "odd"),
        ("coco_qa:two_rounds,parallel", {}, "need alternating"),
        ("coco_qa:best,parallel", {}, "one round of alternating"),
        ("coco_qa:abc_cnn,question_attention_only", {}, "model.uniform does nothing"),
        ("coco_qa:parallel,lstm_qi", {}, "model.attention does nothing"),
        ("coco_qa:parallel", {"model.name": "abc_cnn"}, "model.attention does nothing"),
        ("coco_qa", {"model.members": "3"}, "it is for grounded"),
        ("custom", {"model.hidden": "8"}, "model.hidden does nothing"),
        ("custom", {"train.momentum": "0.9"}, "rmsprop alone"),
        ("coco_qa:two_rounds,image_attention_only", {}, "adds nothing"),
        ("coco_qa", {"data.encoding": "utf-9"}, "codec"),
    ],
)
def test_mistakes_are_refused_with_the_choices(spec, overrides, message):
    with pytest.raises(UserError, match=message):
        load_config(spec, overrides)


def test_a_misspelt_key_in_a_users_file_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from coatt_jax.config import defaults\n"
        "def get_config():\n    c = defaults()\n    c.model.atention = 'parallel'\n    return c\n"
    )
    with pytest.raises(UserError, match="Did you mean model.attention"):
        load_config(str(tmp_path / "mine.py"))


def test_every_key_and_variant_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference/configuration.md").read_text()
    assert [name for name in [*flatten(defaults()), *VARIANTS] if f"`{name}`" not in page] == []
