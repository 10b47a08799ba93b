"""CoNLL files: a token a line with its tags last, and a blank line after each sentence."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import polars as pl

from fbeta._data.tag_schemes import OUTSIDE, is_tag, suggest_a_scheme
from fbeta._io.formats.source import Probe, lines_of
from fbeta._io.formats.table import FrameTable

_FIELD = r"[^ \t\r\n]+"
_DOCUMENT_START = "-DOCSTART-"
# A token may be "#" too, but then its line ends in a tag.
_COMMENT = "#"


class ConllTable(FrameTable):
    """The tokens of a CoNLL file. Its columns are the first field of a line, and the last two."""

    unit = "line"
    TOKEN, SECOND_LAST, LAST = "token", "second last", "last"

    def __init__(self, probe: Probe) -> None:
        lines = pl.Series(list(lines_of(probe.text.blocks())), dtype=pl.String)
        fields = lines.str.extract_all(_FIELD)
        places = {self.TOKEN: 0, self.SECOND_LAST: -2, self.LAST: -1}
        frame = pl.DataFrame(
            {name: fields.list.get(at, null_on_oob=True) for name, at in places.items()}
        )

        tags = list(filter(is_tag, frame[self.LAST].unique()))
        is_break = (frame[self.TOKEN] == _DOCUMENT_START).fill_null(True).to_numpy()
        is_comment = frame[self.TOKEN].eq_missing(_COMMENT) & ~frame[self.LAST].is_in(tags)
        kept = np.flatnonzero(~is_break & ~is_comment.fill_null(False).to_numpy())
        super().__init__(probe.source.name, frame[kept], probe.dialect, (kept + 1).tolist())
        # The row at which each sentence starts.
        self.starts = np.flatnonzero(np.diff(is_break.cumsum()[kept], prepend=-1))

    def sentences(self, column: str) -> list[list[str]]:
        tags = self[column].to_list()
        return [tags[start:stop] for start, stop in pairwise([*self.starts, len(tags)])]

    def check_tags(self, column: str, excused: Collection[str]) -> None:
        known = [*filter(is_tag, self[column].unique()), *excused]
        is_known = self[column].is_in(known).fill_null(False)
        fault = 'is no tag of IOB1, IOB2, BIOES or BILOU, such as "O" or "B-PER"'
        self.refuse_first(column, ~is_known, f"{fault}; --ignore-index skips such tokens")


def is_conll(probe: Probe) -> bool:
    """Tell whether the first line ends in a tag, so that it is no header, and most others do."""
    if probe.first is not None and not isinstance(probe.first, ConllTable):
        return False
    rows = [line.split() for line in probe.lines]
    last = [row[-1] for row in rows if row and row[0] not in (_COMMENT, _DOCUMENT_START)]
    # Whatever has a comma or the like may be a whole row of a table.
    tags = [each for each in last if is_tag(each) and set(each).isdisjoint(",;|")]
    are_most = bool(tags) and tags[0] == last[0] and 2 * len(tags) > len(last)
    return are_most and (suggest_a_scheme(set(tags)) or set(tags) == {OUTSIDE})
