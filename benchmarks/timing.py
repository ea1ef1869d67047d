"""Times a call whose result may still be on its way from a device."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any


def measure_seconds_per_call(
    call: Callable[[], Any], wait: Callable[[Any], object], steps: int, rounds: int
) -> float:
    """The median over `rounds` of `steps` calls. `wait` blocks on a round's last result."""

    def time_round() -> float:
        start = time.perf_counter()
        for _ in range(steps):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / steps

    return statistics.median(time_round() for _ in range(rounds))


def seconds(call: Callable[[], Any], steps: int, rounds: int, warm_ups: int = 3) -> float:
    """`measure_seconds_per_call` for a JAX computation."""
    import jax

    for _ in range(warm_ups):
        jax.block_until_ready(call())
    return measure_seconds_per_call(call, jax.block_until_ready, steps, rounds)


def median_ms(call: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    def timed(each: Any) -> float:
        start = time.perf_counter()
        call(each)
        return 1000 * (time.perf_counter() - start)

    return statistics.median(map(timed, inputs))
