"""Numbering keys in their order of appearance, and listing the items of each.

A few keys are sorted, so that a small call need not wait for Numba. Many go through a hash table.
The kernels index by unsigned numbers, which spares them a test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from fbeta._core.jit import bare_kernel, read_only, subkernel
from fbeta._core.lanes import prefetch_one
from fbeta._core.types import Array, Ints

MOST_SORTED_KEYS = 1 << 18
_FIRST_SLOTS = 1 << 12
_SLOTS_A_KEY = 4  # In a fuller table, collisions would cost more than cache misses do.
_KEYS_AHEAD = 32
_HALF = np.uint64(32)  # The bits in half a word.
GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)  # Its fractional part, times 2 ** 64.


class Numbering(NamedTuple):
    """Where each distinct key first appears, and the number of the key in each run of items."""

    firsts: Ints
    run_codes: Ints
    run_offsets: Ints | None = None  # Without them, each item is a run.

    @property
    def codes(self) -> Ints:
        """The number of each item's key."""
        if self.run_offsets is None:
            return self.run_codes
        return np.repeat(self.run_codes, np.diff(self.run_offsets))

    def grouped(self) -> tuple[Ints, Ints | None]:
        """Return the `offsets` and the `order` that make `Ragged` sets of the keys' items."""
        if self.run_offsets is not None and len(self.run_codes) == len(self.firsts):
            return self.run_offsets, None
        codes = self.codes
        offsets = np.append(0, np.bincount(codes).cumsum())
        if len(codes) <= MOST_SORTED_KEYS:
            return offsets, codes.astype(np.min_scalar_type(len(offsets))).argsort(kind="stable")
        order: Ints = np.empty(len(codes), np.uint32 if len(codes) < 1 << 32 else np.intp)
        _deal_positions(codes, offsets.copy(), order)
        return offsets, order


def number_keys(keys: Array) -> Numbering:
    """Number a vector of keys, of any dtype but object. A run of equal ones is looked up once."""
    is_edge = np.ones(len(keys) + 1, bool)
    is_edge[1:-1] = keys[1:] != keys[:-1]
    if np.count_nonzero(is_edge) > 0.9 * len(keys) > MOST_SORTED_KEYS:
        return Numbering(*_first_appearances(keys))
    offsets = np.flatnonzero(is_edge)
    firsts, codes = _first_appearances(keys[offsets[:-1]])
    return Numbering(offsets[firsts], codes, offsets)


def _first_appearances(keys: Array) -> tuple[Ints, Ints]:
    """Return where each distinct key first appears, and each item's index among those."""
    if keys.dtype.kind in "iufmM" and keys.itemsize <= 8:
        if np.all(keys[:-1] < keys[1:]):
            return np.arange(len(keys)), np.arange(len(keys))
        if MOST_SORTED_KEYS < len(keys) < 1 << 28:
            return _by_hashing(keys)
    distinct, codes = np.unique(keys, return_inverse=True)
    firsts = np.full(len(distinct), len(keys))  # `return_index` would take a slower, stable sort.
    np.minimum.at(firsts, codes, np.arange(len(keys)))
    order = np.argsort(firsts)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return firsts[order], rank[codes]


def _by_hashing(keys: Array) -> tuple[Ints, Ints]:
    if keys.dtype.kind == "f":
        keys = keys + 0.0  # This gives the two zeros the same bits.
    words = read_only(np.ascontiguousarray(keys.view(f"u{keys.itemsize}"), np.uint64))
    codes = np.empty(len(words), np.intp)
    # Of these two, only the part that gets written takes any memory.
    firsts = np.empty(len(words), np.intp)
    distinct = np.empty(len(words), np.uint64)
    done = count = 0
    slots = _FIRST_SLOTS
    while done < len(words):
        table = np.full(slots, -1, np.int32)
        done, count = _look_up(words, done, count, table, distinct, firsts, codes)
        slots *= 4
    return firsts[:count].copy(), codes


@bare_kernel
def _look_up(
    words: Ints, start: int, count: int, table: Ints, distinct: Ints, firsts: Ints, codes: Ints
) -> tuple[int, int]:
    """Put `count` known keys in an empty table, and number the words until that is too full.

    Return where it stopped, and the new count.
    """
    for code in range(count):
        table[_find_slot(distinct[code], table, distinct)] = code
    for i in range(start, len(words)):
        if i + _KEYS_AHEAD < len(words):
            prefetch_one(table, int(_first_slot(words[np.uint64(i + _KEYS_AHEAD)], len(table))))
        word = words[np.uint64(i)]
        code = table[_first_slot(word, len(table))]
        if code < 0 or distinct[np.uint64(code)] != word:
            slot = _find_slot(word, table, distinct)
            if table[slot] < 0:
                if count * _SLOTS_A_KEY >= len(table):
                    return i, count
                table[slot] = count
                distinct[count] = word
                firsts[count] = i
                count += 1
            code = table[slot]
        codes[np.uint64(i)] = code
    return len(words), count


@subkernel
def _find_slot(word: np.uint64, table: Ints, distinct: Ints) -> np.uint64:
    """Return the slot with this word's number, or else the empty one where that belongs."""
    slot = _first_slot(word, len(table))
    # Keys at some even spacings crowd a few first slots, so each goes on by an odd step of its own.
    step = _first_slot(word ^ (word * GOLDEN_RATIO >> _HALF), len(table)) | np.uint64(1)
    while table[slot] >= 0 and distinct[table[slot]] != word:
        slot = (slot + step) & np.uint64(len(table) - 1)
    return slot


@subkernel
def _first_slot(word: np.uint64, slots: int) -> np.uint64:
    """Hash by the golden ratio, under which consecutive keys never collide."""
    return (word * GOLDEN_RATIO >> _HALF) * np.uint64(slots) >> _HALF


@bare_kernel
def _deal_positions(codes: Ints, places: Ints, order: Ints) -> None:
    """Do a counting sort: write each item's position at the next of its key's `places`."""
    for i in range(len(codes)):
        if i + 2 * _KEYS_AHEAD < len(codes):
            prefetch_one(places, codes[np.uint64(i + 2 * _KEYS_AHEAD)])
            prefetch_one(order, places[np.uint64(codes[np.uint64(i + _KEYS_AHEAD)])])
        code = np.uint64(codes[i])
        order[np.uint64(places[code])] = i
        places[code] += 1
