from tests.datasets.conftest import loopback_only, publisher

__all__ = ["loopback_only", "publisher"]
