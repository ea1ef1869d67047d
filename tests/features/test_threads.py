import threading
from contextlib import closing
from itertools import count

import pytest

from coatt_jax.features.threads import map_ahead


def test_map_ahead_runs_calls_concurrently_and_keeps_their_order():
    barrier = threading.Barrier(3, timeout=60)

    def square(value):
        barrier.wait()
        return value**2

    assert list(map_ahead(square, range(9), 3)) == [value**2 for value in range(9)]


def test_map_ahead_reads_a_bounded_distance_ahead():
    source = count()
    with closing(map_ahead(str, source, 2, max_pending=5)) as results:
        assert [next(results) for _ in range(20)] == [str(value) for value in range(20)]
    assert next(source) <= 20 + 5


def test_map_ahead_raises_the_error_of_a_call():
    with pytest.raises(ZeroDivisionError):
        list(map_ahead(lambda value: 1 / value, [2, 1, 0, 3], 2))
