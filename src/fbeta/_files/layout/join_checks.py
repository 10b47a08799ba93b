"""Doubts about how the rows of two files are matched."""

from fbeta._base.messages import warn
from fbeta._files.formats.table import MatrixTable
from fbeta._files.layout.columns import has_fractions, is_distinct, lookup, without
from fbeta._files.layout.layout import Layout
from fbeta._files.layout.rules import Evidence
from fbeta._files.names import BOOKKEEPING, LABEL, PREDICTION, SCORE, bare

_VALUE_NAMES = LABEL.names | PREDICTION.names | SCORE.names | BOOKKEEPING


def check_positional(first: Layout, second: Layout) -> None:
    """Allow rows to be matched by position only if one file has nothing else to go by."""

    def is_bare(layout: Layout) -> bool:
        rest = without(layout.table.columns, layout.columns)
        return isinstance(layout.table, MatrixTable) or all(bare(c) in _VALUE_NAMES for c in rest)

    if not (is_bare(first) or is_bare(second)):
        raise ValueError(
            f"{first.table.name} and {second.table.name} have no id in common: name one with "
            "--id, or pass --by-position if their rows are in the same order"
        )


def check_guessed_id(first: Layout, second: Layout) -> None:
    """Warn if the files are matched by something like a row number, and another column objects."""
    if first.key_evidence is Evidence.FIRM or not second.keys:
        return
    key = first.keys[0]
    for column in without(first.table.columns, [key], first.columns):
        theirs = lookup(second.table, column)
        if theirs is None or theirs == second.keys[0] or bare(column) in _VALUE_NAMES:
            continue
        if has_fractions(first.table, column) or first.table.head[column].dtype.is_nested():
            continue
        if not is_distinct(first.table, column):
            continue
        ours = _first_rows(first, column)
        others = _first_rows(second, theirs)
        # The same values under other ids: one file was reordered and numbered afresh.
        if any(others.get(value, row) != row for value, row in ours.items()):
            warn(
                f"{first.table.name} and {second.table.name} are matched by {key!r}, but "
                f"{column!r} would pair their rows differently; name the id with --id"
            )
            return


def _first_rows(layout: Layout, column: str) -> dict[str, str]:
    """The id that goes with each of the first values of a column."""
    head = layout.table.head
    return dict(zip(map(str, head[column]), map(str, head[layout.keys[0]]), strict=True))
