"""`--dry_run`: its figures, and that it uses no network and writes no file."""

import base64
import io
import json
import os
import re
import socket
import subprocess
import sys

import jax
import pytest
from huggingface_hub import constants as hub_constants
from PIL import Image

from coatt_jax.config import load_config
from coatt_jax.config.files import shipped
from coatt_jax.config.variants import VARIANTS
from coatt_jax.datasets import coco_qa, daquar
from coatt_jax.encoders.catalog import CATALOG
from coatt_jax.encoders.encoder import resolve
from coatt_jax.jobs.data import load_dataset
from coatt_jax.jobs.dry_run.data import count_data, take_inventory
from coatt_jax.main import main
from tests.cli import ROOT
from tests.datasets import sources

# Exits at the first attempt to reach the network.
OFFLINE_MAIN = """
import os, runpy, sys
events = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
sys.addaudithook(lambda event, _: event in events and os._exit(99))
runpy.run_module("coatt_jax.main", run_name="__main__")
"""


def take_snapshot(directory):
    return {path: path.stat().st_mtime_ns for path in [directory, *directory.rglob("*")]}


@pytest.fixture
def dry_run(tmp_path, monkeypatch, capsys):
    """Runs in `tmp_path` with empty caches. Fails if a socket is opened or a file changes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("coatt_jax.metrics.wordnet.installed", list)
    platforms = jax.config.jax_platforms
    jax.devices()  # Later tests keep their backend.

    def run(*arguments, code=0):
        before = take_snapshot(tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr(socket.socket, "__init__", lambda *_, **__: pytest.fail("socket"))
            assert main([*arguments, "--dry_run"]) == code
        assert take_snapshot(tmp_path) == before
        return "".join(capsys.readouterr())

    yield run
    jax.config.update("jax_platforms", platforms)


def get_section(output, title):
    return output.partition(f"\n\n{title}")[2].partition("\n\n")[0]


def get_gigabytes(output, row):
    return [float(size) for size in re.findall(r"([\d.]+) GB", re.search(f"{row}.*", output)[0])]


def test_a_fresh_process_plans_the_main_job_offline(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "XDG_"))}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "GLIBC_TUNABLES": ""}
    environment["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path / "compiled")
    flags = ["--config=coco_qa", "--dry_run", "--coordinator=127.0.0.1:1", "--processes=2"]
    command = [sys.executable, "-c", OFFLINE_MAIN, *flags]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=300)
    assert not list(tmp_path.iterdir())
    assert "train.batch_size = 300" in output and "69,172 images: 41,664 for training" in output
    downloads = get_section(output, "Downloads")
    assert re.search(r"13.5 GB .*train2014.zip", downloads) and "20.4 GB  Total" in downloads
    assert f"55.5 GB  Features in {tmp_path}/.cache/coatt_jax/features/" in output
    streamed, resident = (get_gigabytes(output, row) for row in ("Streamed", "Train resident"))
    assert 33.4 < resident[0] - streamed[0] < 36 and resident[2] < resident[0] / 6


@pytest.mark.parametrize(
    ("config", "image_count", "download"),
    [
        ("quickstart", "1,500", "None"),
        ("daquar:reduced,vgg", "806", "575.0 MB  timm/vgg19.tv_in1k"),
        ("vqa_v1:trainval,multiple_choice", "204,721", "test2015.zip"),
        ("clevr", "85,000", "19.0 GB"),
    ],
)
def test_prepare_needs_no_files(dry_run, config, image_count, download):
    output = dry_run("prepare", f"--config={config}")
    assert f"{image_count} images" in output and download in get_section(output, "Downloads")
    assert "wordnet" not in output and "Checkpoints" not in output


def test_best_counts_both_towers_and_admits_an_unknown_vocabulary(dry_run):
    output = dry_run("--config=vqa_v2:best", "--config.features.placement=device")
    assert "1.5 GB  google/siglip2" in output and "480.1 MB  sentence-transformers/" in output
    assert "Words: unknown. Answers: 1,000." in output and "Streamed" not in output
    assert get_gigabytes(output, "All splits resident")[0] > 204_721 * 2 * 196 * 768 / 1e9


def test_the_catalog_has_every_shipped_checkpoint():
    configs = [*map(load_config, shipped()), *(load_config(f"coco_qa:{v}") for v in VARIANTS)]
    names = {name for config in configs for name in (config.backbone, config.model.text_encoder)}
    assert names - {"", "patches"} <= CATALOG.keys()


def test_existing_files_are_read_and_not_listed_as_downloads(dry_run, tmp_path):
    sources.write(tmp_path / "data", sources.coco_qa_files())
    sources.write(tmp_path / "data", {"train2014/a.jpg": b"a", ".val2014.zip.partial": b""})
    os.truncate(tmp_path / "data/.val2014.zip.partial", 10**9)
    config = {"architecture": "resnet18", "mean": [0] * 3, "std": [1] * 3, "interpolation": "box"}
    snapshot = {"config.json": json.dumps(config).encode(), "model.safetensors": b""}
    repository = tmp_path / "hub/models--timm--resnet18.a1_in1k"
    sources.write(repository / "snapshots/abc", snapshot)
    sources.write(repository, {"refs/main": b"abc"})
    backbone = "timm/resnet18.a1_in1k"
    flags = ["--config=coco_qa", "--config.data.dir=data", f"--config.backbone={backbone}"]
    output = dry_run("prepare", *flags)
    download, total = get_section(output, "Downloads").splitlines()[1:]
    assert re.search(r"5.6 GB .*val2014.zip", download) and "5.6 GB  Total" in total
    assert f"features/{resolve(backbone, precision='bfloat16').fingerprint}" in output
    assert "published" not in output


def test_a_table_with_embedded_images_is_counted_without_caching_them(dry_run, tmp_path):
    rows = []
    for shade in range(20):
        Image.new("RGB", (8, 8), (shade, 0, 0)).save(file := io.BytesIO(), "PNG")
        image = base64.b64encode(file.getvalue()).decode()
        rows.append({"image": image, "question": "what is it", "answer": f"a{shade % 2}"})
    (tmp_path / "q.json").write_text(json.dumps(rows))
    output = dry_run("prepare", "--config=custom", "--config.data.train=q.json")
    assert "20 images" in output and "Answers: 2." in output and "The table's images in" in output


def test_buckets_and_unlisted_backbones_are_unknown(dry_run):
    """No file system has this protocol, so any use of it would fail."""
    keys = ("workdir", "config.cache_dir", "config.data.train")
    locations = [f"--{key}=unregistered://bucket/{key}" for key in keys]
    output = dry_run("--config=custom", "--config.backbone=someone/network", *locations)
    assert "unknown  someone/network" in output and "Training: unknown" in output
    assert "Store: unregistered://bucket/config.cache_dir/features/FINGERPRINT" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config=coco_qa --config.data.download=False", "data.download is off"),
        ("--config=coco_qa --config.features.grid=15", "at most 14"),
        ("--config=coco_qa --config.features.image_size=100", "not a multiple of 32"),
        ("--config=coco_qa --config.backbone=resnet", "no backbone or folder named"),
        ("--config=custom", "--config.data.train"),
        ("eval --model=m --table=t", "does not take --dry_run"),
    ],
)
def test_what_a_run_would_refuse_is_refused(dry_run, arguments, message):
    assert message in dry_run(*arguments.split(), code=1)


def test_vqa_files_are_parsed_without_caching(dry_run, real_data):
    output = dry_run("prepare", "--config=vqa_v2", f"--config.data.dir={real_data}/vqa_v2_subset")
    files = (real_data / "vqa_v2_subset").glob("*_questions.json")
    splits = [json.loads(file.read_text())["questions"] for file in files]
    image_count = sum(len({question["image_id"] for question in split}) for split in splits)
    assert f"{image_count:,} images" in output and ".zip" not in output


@pytest.mark.parametrize(
    ("name", "directory", "size"),
    [
        ("coco_qa", "coco_qa_text", coco_qa.SIZE),
        ("daquar", "daquar", daquar.SIZE),
        ("daquar:reduced", "daquar", daquar.REDUCED_SIZE),
    ],
)
def test_published_sizes_match_the_real_files(real_data, tmp_path, name, directory, size):
    for path in (real_data / directory).iterdir():
        (tmp_path / path.name).symlink_to(path)
    config = load_config(name, {"data.dir": tmp_path, "cache_dir": tmp_path})
    load_dataset(config, images=False)  # Unpacks the archive.
    inventory = take_inventory(config)
    assert inventory.content != size
    assert count_data(config, inventory) == count_data(config, inventory._replace(content=size))
