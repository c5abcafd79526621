"""Counts that hold no zeros, so that their keys are just what is there."""

from typing import TypeVar

K = TypeVar("K")


def adjust(counts: dict[K, int], key: K, by: int) -> None:
    if total := counts.get(key, 0) + by:
        counts[key] = total
    else:
        del counts[key]
