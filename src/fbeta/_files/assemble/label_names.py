"""Finding labels among others, however each is written."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from fbeta._base.types import Ints
from fbeta._files.assemble.matrix import Matrix
from fbeta._files.matrices import positions
from fbeta._files.names import normalise
from fbeta._files.numerals import Numerals


def find_labels(wanted: Sequence[str], among: Sequence[str], *, exact: bool = False) -> Ints:
    """The index of each label, or -1: by its name, or else by the only one written alike."""
    # Of millions of numerals, only those that the other side could mean are spelled out.
    if isinstance(wanted, Numerals) and isinstance(among, Numerals):
        found = np.arange(len(wanted))
        found[len(among) :] = -1
        return found
    if isinstance(wanted, Numerals):
        meant = _meant(wanted, among)
        found = np.full(len(wanted), -1)
        found[list(map(int, meant))] = _find_names(meant, among, exact)
        return found
    if isinstance(among, Numerals):
        meant = _meant(among, wanted)
        numbers = np.array([*map(int, meant), -1])  # The last is for those that are not found.
        return numbers[_find_names(wanted, meant, exact)]
    return _find_names(wanted, among, exact)


def _meant(numerals: Numerals, names: Sequence[str]) -> list[str]:
    return [text for text in set(map(_loosely, names)) if text in numerals]


def _find_names(wanted: Sequence[str], among: Sequence[str], exact: bool) -> Ints:
    found = positions(pl.Series(wanted, dtype=pl.String), among)
    if exact or (found >= 0).all():
        return found
    alike: dict[str, int] = {}
    for at, label in enumerate(map(_loosely, among)):
        alike[label] = -1 if label in alike else at
    for at in np.flatnonzero(found < 0).tolist():
        found[at] = alike.get(_loosely(wanted[at]), -1)
    return found


def never_found(found: Ints, count: int) -> Ints:
    """Those of so many indices that `found` lacks."""
    is_absent = np.ones(count, bool)
    is_absent[found[found >= 0]] = False
    return np.flatnonzero(is_absent)


def _loosely(label: str) -> str:
    words = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", normalise(label))
    return re.sub(r"^label (?=\d+$)", "", words)  # Transformers calls the class 2 "LABEL_2".


def how_to_name(matrix: Matrix) -> str:
    """The end of an error about labels that the other file does not know."""
    if matrix.is_numbered:
        return "; --classes names the labels, in their order"
    if matrix.layout.family:
        return (
            "; choose the column with --score, or one for each label by repeating it or with a "
            "star for the label, as in --score '*_prob'"
        )
    return ""
