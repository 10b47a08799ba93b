"""A command's result, as a few lines for people or one JSON object for programs."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fbeta import Interval

_MOST_ROWS = 20


@dataclass
class Summary:
    """The `fields` that --json prints, and the `blocks` of text that are printed without it."""

    fields: dict[str, Any]
    blocks: list[str] = field(default_factory=list)

    def add_text(self, text: str | None) -> None:
        if text:
            self.blocks.append(printable(text))

    def add_table(self, rows: Iterable[Sequence[object]]) -> None:
        """Add aligned columns. No cell is cut to fit, since people copy these numbers."""
        cells = [[printable(str(cell)) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        self.blocks.append("\n".join(lines))

    def add_long_table(self, columns: Mapping[str, Any]) -> None:
        """Add the first rows of a table, given by its headings, that --json has in full."""
        shown = [column[:_MOST_ROWS] for column in columns.values()]
        self.add_table([list(columns), *zip(*shown, strict=True)])
        more = max(map(len, columns.values())) - _MOST_ROWS
        if more > 0:
            self.blocks[-1] += f"\n... and {more:,} more, which --json lists"

    def add_precision_and_recall(self, precision: "Interval", recall: "Interval") -> None:
        figures = {"Held-out precision": precision, "Held-out recall": recall}
        self.add_table((name, with_interval(figure)) for name, figure in figures.items())

    def as_text(self, notes: Sequence[str]) -> str:
        """Return the result, followed by the notes on how the files were read."""
        return "\n\n".join(filter(None, [*self.blocks, "\n".join(map(printable, notes))]))

    def as_json(self, notes: Sequence[str]) -> str:
        return json.dumps(_plain(self.fields | {"notes": notes}), allow_nan=False)


def with_interval(interval: "Interval") -> str:
    level = f"{100 * interval.confidence:g}%"
    return f"{interval.estimate:.4f}  ({level} interval {interval.low:.4f} to {interval.high:.4f})"


def rounded(values: Any) -> list[str]:
    """Format as many numbers as a long table shows."""
    return [f"{value:.4f}" for value in values[:_MOST_ROWS]]


def printable(text: str) -> str:
    """Escape whatever a terminal would obey, since the text may come from a user's file."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _plain(value: Any) -> Any:
    """Convert a value to the types of strict JSON.

    Infinity, the threshold that selects nothing, becomes "inf". NaN, the score of a set that is
    left out of the mean, becomes null.
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return None if math.isnan(value) else str(value)
