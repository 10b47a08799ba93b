"""A command's result, as a few lines for people or one JSON object for programs."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fbeta._assess.interval import Interval

MOST_ROWS = 20


@dataclass
class Summary:
    """`fields` are for programs; `blocks` are paragraphs for people."""

    fields: dict[str, Any]
    blocks: list[str] = field(default_factory=list)

    def add_table(self, rows: Iterable[Sequence[object]]) -> None:
        """A paragraph of aligned columns. Nothing is cut to fit: numbers here get copied."""
        cells = [[printable(str(cell)) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        self.blocks.append(
            "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        )

    def add_long_table(self, header: Sequence[str], *columns: Any) -> None:
        """The first rows of a table that `--json` has in full."""
        self.add_table([header, *zip(*(column[:MOST_ROWS] for column in columns), strict=True)])
        if (more := len(columns[0]) - MOST_ROWS) > 0:
            self.blocks[-1] += f"\n... and {more:,} more, which --json lists"

    def add_outlook(self, precision: "Interval", recall: "Interval") -> None:
        """What to expect on new rows, beside the score."""
        figures = {"Held-out precision": precision, "Held-out recall": recall}
        self.add_table((name, with_interval(figure)) for name, figure in figures.items())

    def as_text(self, notes: Sequence[str]) -> str:
        """The result first, and then how the files were read."""
        return "\n\n".join(filter(None, [*self.blocks, "\n".join(map(printable, notes))]))

    def as_json(self, notes: Sequence[str]) -> str:
        """Strict JSON."""
        return json.dumps(_plain(self.fields | {"notes": notes}), allow_nan=False)


def with_interval(interval: "Interval") -> str:
    """A score and how sure it is."""
    level = f"{100 * interval.confidence:g}%"
    return f"{interval.estimate:.4f}  ({level} interval {interval.low:.4f} to {interval.high:.4f})"


def printable(text: str) -> str:
    """Text from a user's file, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _plain(value: Any) -> Any:
    """JSON has no infinity, which is the threshold that selects nothing: it becomes "inf".

    Nor has it NaN, the score of a set that is left out of the mean: that becomes null.
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return None if math.isnan(value) else str(value)
