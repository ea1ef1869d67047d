import shutil
import subprocess
import sys

import pytest
from PIL import Image

from coatt_jax.main import main
from coatt_jax.storage import Folder
from coatt_jax.workdir.checkpoints import Checkpoints
from coatt_jax.workdir.claim import claim
from tests import kills
from tests.cli import coatt


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian --config=quickstart", "Choose from: train, prepare"),
        ("--confg=quickstart", "Did you mean: config"),
        ("eval --config=quickstart", "needs --model"),
        ("eval --model=m --config=quickstart", "needs --table, or else --config and --workdir"),
        ("score --config=coco_qa --predictions=p --image=i", "does not take --image"),
        ("--config=quickstart --config.train.epochs 0", "at least 1"),
        ("--config=quickstart --processes=2", "--coordinator"),
    ],
)
def test_a_bad_command_line_is_refused(arguments, message, capsys):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_help_and_config_errors_do_not_import_jax():
    code = (
        "import sys; from coatt_jax.main import main; "
        "main(['--help']); main(['--config=coco_qa:typo']); sys.exit('jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "predict" in done.stdout and "no variant" in done.stderr


@pytest.fixture
def copy(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "copy")


def refused(folder, *flags):
    """The error, after checking that the workdir is as it was."""

    def contents():
        return {p: p.read_bytes() for p in (folder / "run").rglob("*") if p.is_file()}

    before, error = contents(), coatt(*kills.flags(folder), *flags, code=1).stderr
    assert contents() == before and "Traceback" not in error
    return error


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config.model.width=16", "model.width was 8 and is now 16"),
        ("--config.data.scenes=70", "the set of training questions differs"),
        ("--config.data.language=zh", "the word vocabulary differs"),
    ],
)
def test_a_different_run_is_not_resumed(copy, flag, cause):
    assert cause in refused(copy, flag)


def test_changed_photos_are_not_resumed(copy):
    for photo in sorted((copy / "cache/data").rglob("*.png"))[:20]:
        Image.new("RGB", (64, 64)).save(photo)
    assert "the set of photos differs" in refused(copy)


def test_a_live_workdir_is_left_alone(copy):
    with claim(Folder(copy / "run")):
        assert "Another run is using" in refused(copy)


def test_a_non_finite_loss_leaves_the_last_good_checkpoint(copy):

    poison = (
        "import numpy, runpy; from coatt_jax.features.reader import Features as F; read = F.read; "
        "F.read = lambda self, rows: numpy.full_like(read(self, rows), numpy.nan); "
        "runpy.run_module('coatt_jax.main', run_name='__main__')"
    )
    steps = Checkpoints(Folder(copy / "run")).steps()
    flags = [*kills.flags(copy), "--config.train.epochs=99", "--config.train.patience=99"]
    done = subprocess.run([sys.executable, "-c", poison, *flags], capture_output=True, text=True)
    assert done.returncode == 1 and f"not finite at step {steps[-1] + 1}" in done.stderr
    assert Checkpoints(Folder(copy / "run")).steps() == steps
