"""From a command's files to a `FilePlan`, which says what role each of their columns has.

`score_columns`, `label_columns` and `key_columns` each search for one role. Every choice is noted
for the user, and where the evidence is not firm they are asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from fbeta._io.column_names import LABEL, LISTS, PREDICTION, SCORE, Role, bare
from fbeta._io.feedback import note
from fbeta._io.formats import open_file
from fbeta._io.formats.conll import ConllTable
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import ArrayTable, Table
from fbeta._io.layout.columns import Layout, present, side_column, unclaimed, without
from fbeta._io.layout.label_columns import own_truth_layout, prediction_layout, second_layout
from fbeta._io.layout.score_columns import ScoreSearch, check_is_of_positives, with_predicted_class
from fbeta._io.options import ReadOptions
from fbeta._rule.rule_file import FileLayout


@dataclass(frozen=True)
class FilePlan:
    """How to read the files. `layout` is that of the scores or the predictions.

    The truth is in the first table, as `own_truth`, or in a `partner`, or nowhere. A second table
    is laid out later, since that takes the labels among the first one's values.
    """

    options: ReadOptions
    layout: Layout
    own_truth: Layout | None = None
    partner: Table | None = None
    against: Table | None = None

    def load(self) -> None:
        """Read all the first table's columns that are needed, in one pass and with no import."""
        layout = self.layout
        table = layout.table
        if isinstance(table, ArrayTable):
            return
        texts = self.own_truth.columns if self.own_truth else []
        # Beside many columns, ids cost less than another pass would.
        if self.options.truth or layout.is_wide:
            texts += layout.keys
        texts += present(table, (self.options.by, self.options.groups, *self.options.at_most_one))
        if self.options.holds == "predictions" or layout.has_nested_cells:
            table.load(texts + layout.columns)
        else:
            table.load(texts, numbers=layout.columns)

    def truth_layout(self, labels: Sequence[str] | None) -> Layout | None:
        """Find the truth, if there is any. A partner is searched for the first table's `labels`."""
        if self.partner is None:
            return self.own_truth
        return second_layout(self.partner, LABEL, self.options, self.layout, labels)


class _Files(NamedTuple):
    first: Table
    truth: Table | None
    against: Table | None


def plan_files(options: ReadOptions) -> FilePlan:
    _check_flags_apply(options)
    role = PREDICTION if options.holds == "predictions" else SCORE
    files = _open_files(options, role)
    if isinstance(files.first, ConllTable):  # Its format says where the tags are.
        return FilePlan(options, Layout(files.first), None, files.truth, files.against)
    if not all(isinstance(file, Arrays | None) for file in files):
        files, options = _as_tables(files, role, options)
    if isinstance(files.first, ArrayTable):
        return _plan_matrix(files, options)
    return _plan_table(files, role, options)


def _check_flags_apply(options: ReadOptions) -> None:
    if options.by_position and not (options.truth or options.against):
        raise ValueError("--by-position matches the rows of two files, but there is only one")
    for_images = {
        "--array-order": options.array_order,
        "--like": options.like,
        "--binarize": options.binarize,
    }
    for name, value in for_images.items():
        if value is not None:
            raise ValueError(f"{name} is for images and volumes, which {options.file} is not")
    if [options.file, options.truth, options.against].count("-") > 1:
        raise ValueError("only one file can come from standard input")


def _open_files(options: ReadOptions, role: Role) -> _Files:
    """Open the files, and choose the right array from each that holds arrays."""
    tuned = options.tuned_on or FileLayout()
    sides = list(options.side_columns.values())
    # A header can be recognised by the names that the flags and a saved rule mention.
    expected = [*options.score, *options.label, *options.id, *sides, *tuned.score, *tuned.id]

    first = open_file(options.file, options.dialect, expected)
    if isinstance(first, Arrays):
        saved = [key for key in tuned.score if key in first.arrays]
        first = first.choose(role, options.score or saved, sides)
    open_second = partial(open_file, dialect=options.dialect, expected=expected, first=first)
    truth = open_second(options.truth) if options.truth else None
    against = open_second(options.against) if options.against else None
    if isinstance(truth, Arrays):
        truth = truth.choose(LABEL, options.label, sides)
    elif truth is None and options.holds != "scores" and isinstance(first, Arrays):
        truth = first.choose(LABEL, options.label, [first.key, *sides], alone=False)
    if isinstance(against, Arrays):
        against = against.choose(PREDICTION, options.score, ())
    return _Files(first, truth, against)


def _as_tables(files: _Files, role: Role, options: ReadOptions) -> tuple[_Files, ReadOptions]:
    """Convert arrays that lie beside a table. The flag that chose an array then names no column."""
    first, truth, against = files
    sides = options.side_columns.values()
    if isinstance(first, Arrays):
        first = first.as_table(role, options.classes, sides)
        options = replace(options, score=())
    if isinstance(truth, Arrays):
        truth = truth.as_table(LABEL, options.classes, sides)
        options = replace(options, label=())
    if isinstance(against, Arrays):
        against = against.as_table(PREDICTION, options.classes, ())
    return _Files(first, truth, against), options


def _plan_matrix(files: _Files, options: ReadOptions) -> FilePlan:
    """Plan for a file that is a matrix already, and so has no columns to choose among."""
    table, partner, against = files
    if options.id or (options.score and not isinstance(table, Arrays)):
        raise ValueError(f"{table.name} has no columns for --score or --id to name")
    if options.holds != "scores" and partner is None:
        raise ValueError(f"{table.name} holds no truth: pass --truth FILE")
    return FilePlan(options, Layout(table), None, partner, against)


def _plan_table(files: _Files, role: Role, options: ReadOptions) -> FilePlan:
    """Choose the first table's columns, and tell the user of the choice."""
    table, partner, against = files
    is_labelled = options.holds != "scores"
    if is_labelled and not options.sample_weight and (weights := table.lookup("sample_weight")):
        note(f"{table.name}: weights from {weights!r}")
        options = replace(options, sample_weight=weights)
    if role is SCORE:
        layout = ScoreSearch(table, options, partner).layout()
    else:
        options = _with_lists_as_sets(table, options)
        layout = prediction_layout(table, options, partner)
    truth = own_truth_layout(layout, options) if is_labelled and partner is None else None
    if role is SCORE and not layout.is_matrix:
        layout = with_predicted_class(layout, truth, options)
        if options.doubts_direction:
            check_is_of_positives(layout)

    others = without(unclaimed(table, options), [table.lookup(options.groups)])
    layout.announce(role, without(others, truth.columns if truth else ()))
    if truth:
        truth.announce(LABEL, keys=False)
    return FilePlan(options, layout, truth, partner, against)


def _with_lists_as_sets(table: Table, options: ReadOptions) -> ReadOptions:
    """Make a set of each row under --none-label, and in a file that --by COL --lists wrote."""
    if options.wants_matrix:
        return options
    if options.none_label and not options.by:
        return replace(options, average="samples")
    by = side_column(table, "--by", options)
    others = without(table.columns, [by])
    has_only_lists = len(others) == 1 and bare(others[0]) in LISTS
    if by and has_only_lists and table.is_distinct(by):
        return replace(options, by=None, id=(by,), average="samples")
    return options
