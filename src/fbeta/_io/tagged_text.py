"""Predicted and true tags, from CoNLL files or a table of tokens, as the library takes them."""

from dataclasses import replace

import numpy as np

from fbeta._core.messages import argument
from fbeta._data.tag_schemes import is_tag, suggest_a_scheme
from fbeta._io.dataset import Dataset, as_dense
from fbeta._io.feedback import counted, note
from fbeta._io.formats.conll import ConllTable
from fbeta._io.formats.table import Table
from fbeta._io.options import ReadOptions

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
