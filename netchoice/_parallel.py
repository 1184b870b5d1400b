"""Run jobs side by side, in a fixed order, with a progress bar if they take long."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np

from netchoice._types import Seed

T = TypeVar("T")
U = TypeVar("U")

#: Each thread holds a batch, so their number bounds the memory in use.
MAX_THREADS = 8


def progress(items: Iterable[T] | None, label: str, total: int | None = None) -> Any:
    """A bar with the time left. It shows after a second, and only to a person."""
    from tqdm import tqdm

    hidden = None if threading.current_thread() is threading.main_thread() else True
    if hidden is None and "ipykernel" in sys.modules:
        hidden = False
    # A program without a console, as under pythonw, has nowhere to draw it.
    hidden = True if sys.stderr is None else hidden
    return tqdm(items, desc=label, total=total, delay=1, leave=False, disable=hidden)


def run_in_order(job: Callable[[int], T], n_jobs: int, label: str) -> Iterator[T]:
    """Yield ``job(0), job(1), ...``, so that sums do not depend on the number of threads."""
    # A bar costs more than a small job does.
    yield from [job(0)] if n_jobs == 1 else progress(_results(job, n_jobs), label, n_jobs)


def side_by_side(first: Callable[[], T], second: Callable[[], U], is_long: bool) -> tuple[T, U]:
    """Return the results of two jobs, which get a thread each if the work `is_long`."""
    if not is_long or n_threads() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        return first(), later.result()


def replicate(
    job: Callable[..., T],
    shared: tuple[object, ...],
    n: int,
    seed: Seed,
    n_jobs: int | None,
    label: str,
) -> list[T]:
    """``job(rng, *shared)`` for `n` independent generators, on joblib's workers.

    Each replication has its own stream of random numbers, so the workers do not matter.
    """
    from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects
    from joblib.parallel import get_active_backend

    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0. Give a number of workers, or leave it out for all.")
    # Unless the user has said otherwise, here or to joblib, all cores work.
    n_jobs = n_jobs or get_active_backend()[1] or n_threads()
    generators = np.random.default_rng(seed).spawn(n)
    # In runs, so that a worker in another process gets `shared` a few times, not n times.
    length = max(1, n // (10 * effective_n_jobs(n_jobs)))
    runs = [generators[first : first + length] for first in range(0, n, length)]
    try:
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
    except ValueError:
        # The backend "multiprocessing" hands over all results at once, so without progress.
        parallel = Parallel(n_jobs)
    # That backend also uses plain pickle, which cannot send the functions of a script.
    task = wrap_non_picklable_objects(partial(_run, job, shared), keep_wrapper=False)
    done = parallel(delayed(task)(run) for run in runs)
    return [result for results in progress(done, label, len(runs)) for result in results]


def _run(
    job: Callable[..., T], shared: tuple[object, ...], generators: list[np.random.Generator]
) -> list[T]:
    return [job(rng, *shared) for rng in generators]


def n_threads() -> int:
    """The most jobs that `run_in_order` runs at a time."""
    return min(numba.config.NUMBA_NUM_THREADS, MAX_THREADS)


def _results(job: Callable[[int], T], n_jobs: int) -> Iterator[T]:
    at_once = min(n_threads(), n_jobs)
    # Off the main thread, someone else is already keeping the cores busy.
    if at_once <= 1 or threading.current_thread() is not threading.main_thread():
        yield from map(job, range(n_jobs))
        return
    with ThreadPoolExecutor(at_once) as pool:
        running: deque[Future[T]] = deque()
        for index in range(n_jobs):
            running.append(pool.submit(job, index))
            if len(running) > 2 * at_once:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
