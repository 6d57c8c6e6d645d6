"""Long jobs in batches on two threads: Python prepares one while Neo4j, or compiled code, works on the other."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from kg.common.progress import progress

T = TypeVar("T")


def in_batches(label: str, rows: Any, size: int, work: Callable[[Any], T]) -> list[T]:
    """What `work` gives for each slice of a list or a data frame, in order. A failure cancels those not begun."""
    if len(rows) <= size:
        return [work(rows)] if len(rows) else []
    pool = ThreadPoolExecutor(2)
    try:
        with progress(label, len(rows)) as advance:
            futures = [pool.submit(work, rows[start : start + size]) for start in range(0, len(rows), size)]
            for future in as_completed(futures):
                future.result()
                advance(size)
    finally:
        pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
