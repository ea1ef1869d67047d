import pytest

from tests import kills
from tests.cli import coatt


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The folder of a tiny run, which holds `run/` and `cache/`."""
    folder = tmp_path_factory.mktemp("undisturbed")
    coatt(*kills.flags(folder))
    return folder
