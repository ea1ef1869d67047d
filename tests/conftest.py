import os
from pathlib import Path

import filelock
import pytest
from hypothesis import settings

from coatt_jax.config import load_config
from tests.cli import COMPILED, coatt

# Before JAX is imported. Several processes share a GPU, so none may take most of its memory.
os.environ.update({**COMPILED, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ})
settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets; docs/guides/development.md lists what it holds."""
    if not os.environ.get("COATT_TEST_DATA"):
        pytest.skip("COATT_TEST_DATA does not name a folder of real data")
    return Path(os.environ["COATT_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def quickstart_run(tmp_path_factory):
    """The workdir of the shipped quick start, trained through the command line by one worker."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "quickstart"
    with filelock.FileLock(f"{folder}.lock"):
        if not (folder / "run/results.json").exists():
            places = [f"--workdir={folder}/run", f"--config.cache_dir={folder}/cache"]
            coatt("--config=quickstart", *places)
    return folder / "run"


@pytest.fixture(scope="session")
def quickstart_config(quickstart_run):
    return load_config("quickstart", {"cache_dir": str(quickstart_run.parent / "cache")})


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Training the quick start takes over a minute."""
    for item in items:
        if "quickstart_run" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
