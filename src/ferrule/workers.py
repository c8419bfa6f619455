"""Shares out work among forked processes, which inherit the IR rather than have it sent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final, TypeVar

from ferrule.errors import FerruleError

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCHES_PER_WORKER: Final = 8

_inherited: tuple[Callable[[Any], Any], Sequence[Any]]


def map_forked(
    action: Callable[[Item], Result], items: Sequence[Item], costs: Sequence[int], workers: int
) -> list[Result]:
    """`action` of each item, in order. What it changes in a worker is lost."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    # The largest go first, so that none is left to finish alone.
    batches: list[list[int]] = [[]]
    room = share = sum(costs) / (workers * BATCHES_PER_WORKER)
    for index in sorted(range(len(items)), key=costs.__getitem__, reverse=True):
        if room <= 0:
            batches.append([])
            room = share
        batches[-1].append(index)
        room -= costs[index]
    results: dict[int, Result] = {}
    try:
        with ProcessPoolExecutor(workers, get_context("fork"), _inherit, (action, items)) as pool:
            for batch, done in zip(batches, pool.map(_work, batches), strict=True):
                results.update(zip(batch, done, strict=True))
    except BrokenExecutor:
        raise FerruleError("a compiling process was killed, perhaps for lack of memory") from None
    return [results[index] for index in range(len(items))]


@contextmanager
def importing(module: str) -> Iterator[None]:
    """Import a module while the body waits for another process, such as clang."""
    from importlib import import_module
    from threading import Thread

    importer = Thread(target=import_module, args=[module])
    importer.start()
    try:
        yield
    finally:
        importer.join()  # so there is no thread by the time the compiler forks


def _inherit(action: Callable[[Any], Any], items: Sequence[Any]) -> None:
    global _inherited
    _inherited = action, items


def _work(batch: list[int]) -> list[Any]:
    action, items = _inherited
    return [action(items[index]) for index in batch]
