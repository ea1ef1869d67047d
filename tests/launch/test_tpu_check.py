"""What the launcher checks before it rents, and what it uploads."""

import importlib
import json
import shutil
from pathlib import Path

import pytest

import tests.bucket  # noqa: F401
from coatt_jax.commands.flags import parse
from coatt_jax.config import load_config
from coatt_jax.errors import UserError
from coatt_jax.jobs.data import load_dataset
from tests.datasets.tables.samples import add_photos, many, save
from tests.launch.commands import run
from tests.launch.conftest import LAUNCH

OWN = ["--config=custom:parallel", "--config.backbone=patches", "--config.data.train=q.csv"]
PREPROCESSING = {"mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic"}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The user's folder, with 30 photos that the table names and one that it does not."""
    (folder := tmp_path / "home").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    add_photos(*(f"{i}.jpg" for i in range(30)), "private.jpg")
    save("q.csv", many())
    return folder


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(LAUNCH)
    function = importlib.import_module("tpu_check").check
    return lambda *flags, earlier=None: function(
        list(flags), str(tmp_path / "host/inputs"), earlier, False
    )


def questions(flags):
    _, given, overrides = parse(flags)
    dataset = load_dataset(load_config(given.config, overrides))
    return {
        name: [(e.question, dataset.photos[e.image].content) for e in split]
        for name, split in dataset.splits.items()
    }


def test_a_host_trains_on_an_upload_of_just_the_files_that_are_named(world, home, monkeypatch):
    for name in ("coatt_jax", "configs"):
        shutil.rmtree(world.root / "checkout" / name)
        (world.root / "checkout" / name).symlink_to(LAUNCH.parent / name)
    flags = [*OWN, f"--config.data.train={home}/q.csv"]
    world.plan([0])
    code, output = world.run(*run(flags=flags, check=True))
    assert code == 0, output
    uploaded = {path.name for path in world.root.glob("bucket/launch/job/inputs/**/*.*")}
    assert uploaded == {"q.csv", *(f"{i}.jpg" for i in range(30))}
    expected = questions(flags)
    monkeypatch.chdir(next(world.root.glob("hosts/*/coatt-launch/source")))
    shutil.rmtree(home)
    assert questions(world.records("trainings")[0]) == expected


@pytest.mark.parametrize("row", ["{0}", "../photos/{0}.jpg", "HOME/photos/{0}.jpg"])
def test_photos_are_found_on_the_host_however_they_are_named(check, home, monkeypatch, row):
    Path("tables").mkdir()
    save("tables/q.csv", many(row=row.replace("HOME", str(home)) + ",what {1}?,yes"))
    flags = [*OWN, "--config.data.train=tables/q.csv"]
    flags += ["--config.data.image_dir=photos"] * (row == "{0}")
    expected, plan = questions(flags), check(*flags)
    shutil.copytree(home.parent / "host", home.parent / "copy")
    monkeypatch.chdir(home.parent / "copy")
    shutil.rmtree(home)
    assert questions(flags + plan["flags"]) == expected


def test_a_row_that_would_find_another_photo_on_the_host_is_refused(check):
    add_photos("twin.png", "twin.gif")
    save("q.csv", many() + "\ntwin.png,what?,yes\ntwin,what?,no")
    with pytest.raises(UserError, match="(?s)not lead to the same photos.*line 63: 'twin'"):
        check(*OWN, "--config.data.skip_bad_rows=True")


def test_photos_in_a_bucket_are_checked_by_name_and_neither_fetched_nor_uploaded(check, home):
    flags = [*OWN, f"--config.data.image_dir=bucket://{home}/photos"]
    assert check(*flags)["flags"] == [f"--config.data.train=inputs{home}/q.csv"]
    assert {path.parent for path in home.parent.rglob("*.jpg")} == {home / "photos"}
    Path("photos/3.jpg").unlink()
    with pytest.raises(UserError, match="line 8: no photo '3'"):
        check(*flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config.train.epoch=3"], "Did you mean train.epochs"),
        (["--config=custom:paralel"], "no variant"),
        (["--config.data.train="], "Name the table"),
        (["--config.data.test=absent.csv"], "Cannot read absent.csv"),
        (["--config.backbone=resnet"], "no backbone or folder"),
        (["--config.features.grid=99"], "grid must be"),
        (["--config.data.name=clevr", "--config.data.tfds_name=mine"], "cannot download"),
        (["--config.data.name=coco_qa", "--config.data.image_dir=absent"], "holds no photos"),
    ],
)
def test_what_would_fail_on_the_tpu_is_refused(check, flags, message):
    with pytest.raises(UserError, match=message):
        check(*OWN, *flags)


def test_a_damaged_photo_and_a_run_that_cannot_be_resumed_are_refused(check):
    earlier = {"seed": 7, "precision": "bfloat16", "resolved": {"version": 2}}
    with pytest.raises(UserError, match="seed was 7"):
        check(*OWN, earlier=earlier)
    save("photos/4.jpg", "not a photo")
    with pytest.raises(UserError, match="4.jpg is not an image"):
        check(*OWN)


def test_clevr_is_left_for_the_host_to_download(check):
    plan = check("--config=clevr", "--config.backbone=patches")
    assert (plan["flags"], plan["copies"]) == ([], {}) and plan["needed_gb"] >= 38


def test_folders_of_published_data_and_of_towers_reach_the_host(check, home):
    Path("resnet").mkdir()
    save(
        "resnet/config.json",
        json.dumps({"architecture": "resnet152", "pretrained_cfg": PREPROCESSING}),
    )
    for name in ("model.safetensors", "notes.txt"):
        save(f"resnet/{name}", "")
    plan = check("--config=vqa_v2", "--config.backbone=resnet", "--config.data.dir=bucket://b/vqa")
    assert plan == {
        "flags": [f"--config.backbone=inputs{home}/resnet", "--config.data.dir=data.dir"],
        "copies": {"data.dir": "bucket://b/vqa"},
        "needed_gb": 198,
    }
    staged = {path.name for path in Path(f"{home.parent}/host/inputs{home}/resnet").iterdir()}
    assert staged == {"config.json", "model.safetensors"}


@pytest.mark.parametrize(
    ("kind", "message"),
    [("--disk-gb=200", "room for 180. Raise --disk-gb"), ("--accelerator-type=v5e-4", "for 144")],
)
def test_data_that_a_host_cannot_hold_rents_nothing(world, kind, message):
    plan = {"flags": [], "copies": {}, "needed_gb": 198}
    (world.root / "checkout/launch/tpu_check.py").write_text(f"print({json.dumps(plan)!r})")
    code, output = world.run(*run(kind, check=True))
    assert code == 1 and message in output
    assert all(call.startswith("storage cat") for call in world.lines("calls"))


def test_the_dry_run_flag_of_training_rents_nothing(check):
    with pytest.raises(UserError, match="--dry_run would rent a TPU"):
        check(*OWN, "--dry_run")
