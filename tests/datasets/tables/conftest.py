import pytest

from tests.datasets.tables.samples import add_photos


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_photos(*(f"{i}.jpg" for i in range(30)))
