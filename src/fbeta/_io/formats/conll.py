"""CoNLL files: a token a line with its tags last, and a blank line after each sentence."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import polars as pl

from fbeta._core.types import Bools
from fbeta._data.tag_schemes import OUTSIDE, is_tag, suggest_a_scheme
from fbeta._io.formats.source import Probe, lines_of
from fbeta._io.formats.table import FrameTable

_FIELD = r"[^ \t\r\n]+"
# Like a blank line, a line that begins with one of these parts two sentences.
_BOUNDARIES = ("-DOCSTART-", "-X-")
# A token may be "#" too, but then its line is as wide as the others and ends in a tag.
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

        widths = fields.list.len().to_numpy()
        is_break = frame[self.TOKEN].is_in(_BOUNDARIES).fill_null(True).to_numpy()
        has_mark = frame[self.TOKEN].eq_missing(_COMMENT).to_numpy()
        usual_width = np.bincount(widths[~is_break & ~has_mark]).argmax()
        is_comment = has_mark & ~(_are_tags(frame[self.LAST]) & (widths == usual_width))
        kept = np.flatnonzero(~is_break & ~is_comment)
        if np.ptp(widths[kept]) and _are_tags(frame[self.TOKEN])[kept].all():
            raise ValueError(
                f"{probe.source.name} seems to have a sentence a line; write a tag a line, with "
                "a blank line after each sentence"
            )
        super().__init__(probe.source.name, frame[kept], probe.dialect, (kept + 1).tolist())
        # The row at which each sentence starts.
        self.starts = np.flatnonzero(np.diff(is_break.cumsum()[kept], prepend=-1))

    def sentences(self, column: str) -> list[list[str]]:
        tags = self[column].to_list()
        return [tags[start:stop] for start, stop in pairwise([*self.starts, len(tags)])]

    def check_tags(self, column: str, excused: Collection[str]) -> None:
        is_excused = self[column].is_in(list(excused)).fill_null(False).to_numpy()
        is_known = _are_tags(self[column]) | is_excused
        fault = 'is no tag of IOB1, IOB2, BIOES or BILOU, such as "O" or "B-PER"'
        self.refuse_first(column, ~is_known, f"{fault}; --ignore-index skips such tokens")


def _are_tags(fields: pl.Series) -> Bools:
    tags = list(filter(is_tag, fields.unique()))
    return fields.is_in(tags).fill_null(False).to_numpy()


def is_conll(probe: Probe) -> bool:
    """Tell whether the first line ends in a tag, so that it is no header, and most others do."""
    if probe.first is not None and not isinstance(probe.first, ConllTable):
        return False
    rows = [row for row in map(str.split, probe.lines) if row]
    rows = [row for row in rows if row[0] not in (_COMMENT, *_BOUNDARIES)]
    last = [row[-1] for row in rows]
    # Whatever has a comma or the like may be a whole row of a table.
    tags = [each for each in last if is_tag(each) and set(each).isdisjoint(",;|")]
    are_most = bool(tags) and tags[0] == last[0] and 2 * len(tags) > len(last)
    if probe.first is not None:  # The first file has shown the scheme.
        return are_most
    seen = {field for row in rows for field in row[-2:] if is_tag(field)}
    return are_most and (suggest_a_scheme(seen) or set(tags) == {OUTSIDE})
