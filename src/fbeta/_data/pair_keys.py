"""From the keys in ``at_most_one`` to `Pairs`, and what the keys mean for the truth."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fbeta._core.messages import argument, plain, warn
from fbeta._core.pairs import Pairs
from fbeta._core.types import Array, Data, Ints
from fbeta._data.arguments import Arguments, as_vector
from fbeta._data.backends import open_array
from fbeta._data.checks import check_same_index
from fbeta._data.conversion import as_array, dimensions, factorize, is_sparse
from fbeta._data.truth import Truth

_EXCLUDED = (
    *("average", "axis", "by", "class_axis", "classes", "ignore_class"),
    *("presence", "none_label", "min_items", "max_items"),
)


def check_suits_pairs(arguments: Arguments) -> None:
    """Refuse the keywords that are for several sets."""
    if name := arguments.first_given(_EXCLUDED):
        raise ValueError(
            f"{argument('at_most_one')} takes a score for each pair, and all the pairs are one "
            f"set, so leave out {argument(name)}"
        )


def parse_pairs(at_most_one: Data, scores: Data, scores_name: str) -> Pairs:
    """Check that each of a user's scores has one key or two."""
    keyword = argument("at_most_one")
    shape = open_array(scores, scores_name).in_memory(keyword).shape
    if shape[1:] not in ((), (1,)) or is_sparse(scores):
        raise ValueError(
            f"{keyword} takes a dense vector with a score for each pair, but {scores_name} has "
            f"the shape {shape}"
        )

    given = _named_keys(at_most_one)
    check_same_index(**{scores_name: scores}, **given)
    keys = {name: _checked_keys(each, name, shape[0]) for name, each in given.items()}
    first, *others = (_ranks(each, name) for name, each in keys.items())
    if not others:
        rows = np.argsort(first, kind="stable")
        return Pairs(rows, first[None, rows])

    # One number for both keys is sorted and moved in less time than two are.
    joint = np.left_shift(first, 32, dtype=np.int64)
    joint += others[0]
    rows = np.argsort(joint)
    joint = joint[rows]
    _check_distinct(joint, rows, keys.values())

    records = np.empty((2, len(rows)), np.uint32)
    np.right_shift(joint, 32, out=records[0], casting="unsafe")
    np.bitwise_and(joint, 0xFFFFFFFF, out=records[1], casting="unsafe")
    records[1] += first.max(initial=0) + 1
    return Pairs(rows, records)


def _named_keys(at_most_one: Data) -> dict[str, Data]:
    """Return the one or two vectors of keys, by what a message calls them."""
    if isinstance(at_most_one, str):
        raise TypeError(f"at_most_one takes a key for each pair, and not the name {at_most_one!r}")
    if not (isinstance(at_most_one, tuple | list) and dimensions(at_most_one[:1]) > 1):
        return {"at_most_one": at_most_one}
    if len(at_most_one) > 2:
        raise ValueError(
            f"at_most_one takes one vector of keys, or two as (left, right), not {len(at_most_one)}"
        )
    return {f"at_most_one[{side}]": keys for side, keys in enumerate(at_most_one)}


def _checked_keys(given: Data, name: str, count: int) -> Array:
    keys = as_array(as_vector(given, name), name)
    if keys.shape != (count,):
        remedy = "; pass two keys as (left, right)" if keys.ndim > 1 else ""
        raise ValueError(
            f"{name} needs a key for each of {count} pairs, not the shape {keys.shape}" + remedy
        )
    return keys


def _ranks(keys: Array, name: str) -> Ints:
    """Number the keys in their own order. Short text comes first, so numerals sort as numbers."""
    if keys.dtype.kind in "iu" and keys.size and keys.min() >= 0 and keys.max() < keys.size:
        positions = keys.astype(np.intp, copy=False)  # Rows of a table, which need no sort.
        is_used = np.zeros(positions.max() + 1, bool)
        is_used[positions] = True
        return np.asarray((is_used.cumsum(dtype=np.uint32) - 1)[positions])

    distinct, codes = factorize(keys, name)
    if distinct.dtype.kind in "OUT":
        texts = list(map(str, distinct.tolist()))
        order = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.intp)
        order = order[np.array(list(map(len, texts)))[order].argsort(kind="stable")]
    else:
        order = np.argsort(distinct)
    return np.argsort(order).astype(np.uint32)[codes]


def _check_distinct(joint: Ints, rows: Ints, keys: Iterable[Array]) -> None:
    repeats = joint[1:][joint[1:] == joint[:-1]]
    if len(repeats):
        first, second = np.sort(rows[joint == repeats[0]])[:2]
        pair = tuple(plain(each[first]) for each in keys)
        raise ValueError(
            f"{argument('at_most_one')} has the pair {pair!r} at both {first} and {second}, and "
            f"{len(repeats):,} of its rows are repeats; keep one row for each pair"
        )


def grouped_by_record(truth: Truth, pairs: Pairs) -> Truth:
    """Keep a record's pairs together in folds and intervals, as the user's own groups must do."""
    if truth.groups is None:
        return replace(truth, groups=pairs.by_row(pairs.records[0]).astype(np.intp))

    groups = truth.groups[pairs.rows]
    group_of_record = np.empty(int(pairs.records.max(initial=0)) + 1, groups.dtype)
    group_of_record[pairs.records] = groups
    if not (group_of_record[pairs.records] == groups).all(axis=1).any():
        raise ValueError(
            f"{argument('groups')} must keep together the pairs that share a key of "
            f"{argument('at_most_one')}; without it, each of the first keys is a group"
        )
    return truth


def warn_of_several_partners(truth: Truth, pairs: Pairs) -> None:
    """Say how often the truth gives a record more than one partner."""
    positives, _ = truth.positives()
    is_true = positives.array[pairs.rows]
    if sharing := np.count_nonzero(is_true & (pairs.with_rivals(is_true) > 1)):
        count = np.count_nonzero(is_true)
        warn(
            f"the truth breaks {argument('at_most_one')}: {sharing:,} of {count:,} true pairs "
            f"({sharing / count:.1%}) share a key with another, so no matching has them all. "
            "evaluate shows whether a plain threshold does better"
        )
