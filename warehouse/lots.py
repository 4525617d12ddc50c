"""Bounds how much of a long job is held at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_lots(items: Iterable[T], weight: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Consecutive items, cut whenever their weight reaches the limit."""
    lot, total = [], 0
    for item in items:
        lot.append(item)
        total += weight(item)
        if total >= limit:
            yield lot
            lot, total = [], 0
    if lot:
        yield lot
