import pytest
import requests

from tests.datasets.sources import publishing


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fails a test before it can ask a real publisher for anything."""
    get = requests.get

    def checked(url, **options):
        assert url.startswith("http://127.0.0.1:"), url
        return get(url, **options)

    monkeypatch.setattr(requests, "get", checked)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def publisher():
    with publishing() as server:
        yield server
