"""Work done in threads, a bounded distance ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

import grain

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> Generator:
    """Like `map`, for a function that never returns None: grain takes that for a filter."""
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
    source = grain.MapDataset.source(items).map(function)  # type: ignore[arg-type]
    with closing(iter(source.to_iter_dataset(options))) as results:
        yield from results


def map_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    thread_count: int,
    max_pending: int = 0,
) -> Generator[Result, None, None]:
    """Like `map`, in order, for a stream: grain's threads need random access to their source.

    At most `max_pending` calls, by default `thread_count`, are submitted and not yet yielded.
    """
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            is_full = len(pending) == (max_pending or thread_count)
            is_ready = is_full or (bool(pending) and pending[0].done())
            finished = [pending.popleft().result()] if is_ready else []
            pending.append(pool.submit(function, item))
            yield from finished
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
