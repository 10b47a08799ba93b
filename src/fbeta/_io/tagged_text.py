"""Predicted and true tags, from CoNLL files or tables, as the library takes them."""

from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.messages import argument
from fbeta._data.tag_schemes import is_tag, suggest_a_scheme
from fbeta._io.dataset import Dataset, Values, as_dense
from fbeta._io.feedback import counted, note
from fbeta._io.formats.conll import ConllTable
from fbeta._io.formats.table import FrameTable, Table, as_text
from fbeta._io.label_names import as_value
from fbeta._io.label_values import label_lists
from fbeta._io.layout import FilePlan
from fbeta._io.layout.columns import Layout
from fbeta._io.options import ReadOptions
from fbeta._io.side_columns import with_side_columns

# These name the columns or the labels of a table.
_NOT_FOR_CONLL = ("score", "label", "id", "classes", "none_label", "ignore_unscored")


def read_conll(
    first: ConllTable, truth: Table | None, against: Table | None, options: ReadOptions
) -> Dataset:
    """Read the last column of each file. Without a file of truth, that is the second last."""
    if options.holds != "predictions":
        raise ValueError(f"{first.name} is a CoNLL file, which has no scores; fbeta score reads it")
    given = [argument(name) for name in _NOT_FOR_CONLL if getattr(options, name)]
    if refused := [*given, *options.side_columns]:
        raise ValueError(f"{refused[0]} does not apply to a CoNLL file, such as {first.name}")
    if truth is None and not any(map(is_tag, first.head[first.SECOND_LAST].unique())):
        raise ValueError(f"{first.name} has one column of tags; give the true ones with --truth")

    def tags_of(table: Table, column: str = ConllTable.LAST) -> list[list[str]]:
        if not isinstance(table, ConllTable):
            raise ValueError(f"{first.name} is a CoNLL file, so {table.name} must be one too")
        _check_same_text(first, table)
        if options.spans is not False:
            table.check_tags(column, (*options.ignore_index, *options.ignore_class))
        return table.sentences(column)

    source = f"the last of {truth.name}" if truth else "the second last"
    note(
        f"{first.name}: {counted(len(first.starts), 'sentence')}; predictions from the last "
        f"column, truth from {source}"
    )
    data = Dataset(
        name=first.name,
        values=tags_of(first),
        truth=tags_of(truth) if truth else tags_of(first, first.SECOND_LAST),
        against=against and tags_of(against),
    )
    return _with_flags(data, options)


def _with_flags(data: Dataset, options: ReadOptions) -> Dataset:
    return data.with_keywords(
        average="micro" if options.average == "binary" else options.average,
        axis=options.axis or None,
        pos_label=options.pos_label,
        ignore_index=options.ignore_index or None,
        ignore_class=options.ignore_class or None,
        missed_positives=options.missed_positives or None,
    )


def _check_same_text(first: ConllTable, other: ConllTable) -> None:
    """Refuse files whose sentences differ in length, or whose tokens differ where both have any."""
    if all(table.head[table.SECOND_LAST].null_count() == 0 for table in (first, other)):
        shared = min(first.height, other.height)
        differs = first[first.TOKEN][:shared] != other[other.TOKEN][:shared]
        # A file of two columns of tags has no tokens.
        if not all(map(is_tag, first.head[first.TOKEN].unique())):
            other.refuse_first(
                other.TOKEN, differs, f"is not the token that {first.name} has there"
            )

    ours, theirs = (np.append(table.starts, table.height) for table in (first, other))
    if len(unshared := np.setxor1d(ours, theirs)):
        line = first.place(min(int(unshared[0]), first.height - 1))
        raise ValueError(f"{other.name} does not have the same sentences, from {line} on")


def has_a_sentence_a_row(plan: FilePlan) -> bool:
    """Tell whether the predictions are lists of tags, whose order sets of labels would lose."""
    options = plan.options
    table, column = plan.layout.table, plan.layout.column
    if options.holds != "predictions" or options.spans is False or column is None:
        return False
    if not table.is_nested(column):
        rows = [cell.split() for cell in table.first_cells(column)]
        words = set().union(*rows)
        has_lists = any(len(row) > 1 for row in rows)
        return has_lists and all(map(is_tag, words)) and suggest_a_scheme(words)
    rows = _sentences_in(FrameTable(table.name, table.head, table.dialect), column)
    return bool(options.spans) or suggest_a_scheme(options.classes or set().union(*rows))


def read_sentence_rows(plan: FilePlan) -> Dataset:
    """Read a table with a list of true tags and one of predicted tags in each row."""
    options = plan.options
    layout, truth = plan.layout, plan.own_truth
    table = layout.table
    if plan.against or truth is None or truth.column is None:
        raise ValueError(
            f"{table.name} has a sentence a row, so the true tags must be another of its columns; "
            "--truth and --against need CoNLL files"
        )

    def sentences(side: Layout) -> list[list[Any]]:
        rows = _sentences_in(table, side.columns[0])
        return [list(map(as_value, tags)) for tags in rows]

    data = Dataset(name=table.name, values=sentences(layout), truth=sentences(truth))
    rows = Values(layout, np.arange(table.height))
    data = with_side_columns(data, rows, Values(truth, rows.array), options)
    data = _with_flags(data, options)
    return data.with_keywords(
        classes=options.classes or None,
        ignore_index=tuple(map(as_value, options.ignore_index)) or None,
    )


def _sentences_in(table: Table, column: str) -> list[list[str]]:
    if table.is_nested(column):
        lists = label_lists(table, column, ())
    else:
        lists = as_text(table, column).str.extract_all(r"\S+")
    return [tags or [] for tags in lists.to_list()]


def with_defaults_of_entities(plan: FilePlan) -> FilePlan:
    """Give a table with a token a row the average "micro", and take its tags to be exclusive."""
    options, layout = plan.options, plan.layout
    says_otherwise = options.pos_label or options.by or options.axis or options.saved_labels
    if says_otherwise or options.spans is False or options.average == "samples":
        return plan
    names = list(layout.by_label)
    if options.holds == "predictions" and layout.column and layout.has_one_label_a_row:
        names = layout.table.first_cells(layout.column)
    if not suggest_a_scheme(names):
        return plan

    if options.average == "binary":
        options = replace(options, average="micro")
    if options.holds == "scores" and options.class_axis is None:  # Elsewhere the truth shows it.
        options = replace(options, class_axis=1)
    return replace(plan, options=options)


def as_one_sentence(data: Dataset, options: ReadOptions) -> Dataset | None:
    """Turn a table's labels back into a tag for each row, or return None if they are no tags."""
    if options.spans is False or not suggest_a_scheme(data.labels or ()):
        return None
    if any(np.any(as_dense(side).sum(axis=1) != 1) for side in data.sides.values()):
        return None

    note(f"{data.name}: the rows are read as the tokens of one text; --no-spans counts each alone")
    tags = np.array(data.labels)
    data = data.mapping_sides(lambda side: tags[as_dense(side).argmax(axis=1)])
    data = replace(data, labels=None, matrix=None)
    return data.with_keywords(ignore_class=options.ignore_class or None)
