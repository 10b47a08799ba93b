"""Opening a command's files as tables, with the right array chosen from each file of arrays."""

from dataclasses import replace
from typing import NamedTuple

from fbeta._io.formats.arrays import Arrays
from fbeta._io.formats.registry import open_file
from fbeta._io.formats.table import Table
from fbeta._io.names import LABEL, PREDICTION, Role
from fbeta._io.options import ReadOptions


class Files(NamedTuple):
    """The scores or predictions, their truth, and other predictions to compare with."""

    first: Table
    truth: Table | None
    against: Table | None


def open_files(
    options: ReadOptions, role: Role, against: str | None, *, is_labelled: bool
) -> tuple[Files, ReadOptions]:
    """The files, and the options that are left for their columns."""
    if [options.file, options.truth, against].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    expected = _expected_columns(options)
    beside = _beside(options)
    first = open_file(options.file, options.dialect, expected)
    if isinstance(first, Arrays):
        tuned = options.tuned_on.score if options.tuned_on else ()
        saved = [key for key in tuned if key in first.arrays]
        first = first.choose(role, options.score or saved, beside)
    truth = open_file(options.truth, options.dialect, expected, first) if options.truth else None
    other = open_file(against, options.dialect, expected, first) if against else None
    if isinstance(truth, Arrays):
        truth = truth.choose(LABEL, options.label, beside)
    elif truth is None and is_labelled and isinstance(first, Arrays):
        truth = first.choose(LABEL, options.label, [first.key, *beside], alone=False)
    if isinstance(other, Arrays):
        other = other.choose(PREDICTION, options.score, ())
    files = Files(first, truth, other)
    if all(isinstance(file, Arrays | None) for file in files):
        return files, options
    return _as_tables(files, role, options)


def _as_tables(files: Files, role: Role, options: ReadOptions) -> tuple[Files, ReadOptions]:
    """An array beside a table becomes one. The flag that chose the array then names no column."""
    first, truth, against = files
    if isinstance(first, Arrays):
        first = first.as_table(role, options.classes, _beside(options))
        options = replace(options, score=())
    if isinstance(truth, Arrays):
        truth = truth.as_table(LABEL, options.classes, _beside(options))
        options = replace(options, label=())
    if isinstance(against, Arrays):
        against = against.as_table(PREDICTION, options.classes, ())
    return Files(first, truth, against), options


def _beside(options: ReadOptions) -> list[str]:
    """The names of the columns or arrays that go with the scores and the truth."""
    given = (options.by, options.groups, options.sample_weight, options.presence)
    return [name for name in given if name]


def _expected_columns(options: ReadOptions) -> list[str]:
    """The names that the flags and a saved rule mention, by which a header can be recognised."""
    expected = [*options.score, *options.label, *options.id, *_beside(options)]
    if tuned := options.tuned_on:
        expected += [*tuned.score, *tuned.id]
    return expected
