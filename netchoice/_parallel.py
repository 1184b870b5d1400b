"""Run numbered jobs on threads, in a fixed order, with a progress bar if they take long."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numba

T = TypeVar("T")

#: Each thread holds a batch, so their number bounds the memory in use.
MAX_THREADS = 8


def progress(items: Iterable[T] | None, label: str, total: int | None = None) -> Any:
    """A bar with the time left. It shows after a second, and only to a person."""
    from tqdm import tqdm

    hidden = None if threading.current_thread() is threading.main_thread() else True
    if hidden is None and "ipykernel" in sys.modules:
        hidden = False
    return tqdm(items, desc=label, total=total, delay=1, leave=False, disable=hidden)


def run_in_order(job: Callable[[int], T], n_jobs: int, label: str) -> Iterator[T]:
    """Yield ``job(0), job(1), ...``, so that sums do not depend on the number of threads."""
    yield from progress(_results(job, n_jobs), label, n_jobs)


def _results(job: Callable[[int], T], n_jobs: int) -> Iterator[T]:
    n_threads = min(numba.config.NUMBA_NUM_THREADS, MAX_THREADS, n_jobs)  # type: ignore[attr-defined]
    # Off the main thread, someone else is already keeping the cores busy.
    if n_threads <= 1 or threading.current_thread() is not threading.main_thread():
        yield from map(job, range(n_jobs))
        return
    with ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future[T]] = deque()
        for index in range(n_jobs):
            running.append(pool.submit(job, index))
            if len(running) > 2 * n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
