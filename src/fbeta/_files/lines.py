"""The `label:score` lines of extreme classifiers, and their truth as lines of labels."""

import re

import polars as pl

from fbeta._files.arrays import name_columns
from fbeta._files.cells import parse_numbers
from fbeta._files.entries import compress, positions, split_lists, vocabulary
from fbeta._files.source import Source
from fbeta._files.table import MatrixTable, shorten

_TOKEN = r"[^\s,]+"
_PAIR = re.compile(r"[^\s,;\"|]+:[-+]?\.?\d[\d.eE+-]*%?")
_SIZES = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")


def are_scored_lines(lines: list[str]) -> bool:
    """Whether most words of these first lines are `label:score`."""
    body = lines[1:] if _SIZES.fullmatch(lines[0]) else lines
    words = [word for line in body for word in re.findall(_TOKEN, line[: 1 << 12])]
    return 2 * sum(bool(_PAIR.fullmatch(word)) for word in words) > len(words)


def are_label_lines(lines: list[str]) -> bool:
    """Whether these first lines are lists such as `3,17`: of unequal length, and led by no id."""
    body = lines[1:] if _SIZES.fullmatch(lines[0]) else lines
    rows = [line.strip().split(",") for line in body if line.strip()]
    return (
        all(cell.isdecimal() for row in rows for cell in row)
        and len(set(map(len, rows))) > 1
        and len({row[0] for row in rows}) < len(rows)
    )


def read_lines(source: Source, *, rows: int | None = None, scored: bool = True) -> MatrixTable:
    """One row a line, a blank one too. `rows` is how many are expected, if that is known."""
    lines = source.path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    sizes = _SIZES.fullmatch(lines[0])
    if sizes and rows and not scored and not int(sizes[1]) == rows < len(lines):
        sizes = None  # Those two numbers are labels.
    first = 2 if sizes else 1
    if sizes:
        lines = _declared_rows(source.name, lines[1:], int(sizes[1]))
    elif rows and not any(line.strip() for line in lines[rows:]):
        lines = lines[:rows]
    owners, words = split_lists(pl.Series(lines, dtype=pl.String).str.extract_all(_TOKEN))

    def refuse(bad: pl.Series, fault: str) -> None:
        for at in bad.arg_true()[:1]:
            word = shorten(words[at])
            raise ValueError(f"{source.name}, line {owners[at] + first}: {word!r} {fault}")

    if scored:
        names = words.str.extract(r"^(.+):")
        values = parse_numbers(words.str.extract(r":([^:]*)$"), ".")
        refuse(names.is_null() | ~values.is_finite().fill_null(False), "is not label:score")
    else:
        names, values = words, pl.repeat(1.0, len(words), eager=True)
    labels = name_columns(source.name, int(sizes[2]), ()) if sizes else vocabulary(names)
    columns = positions(names, labels)
    refuse(
        pl.Series(columns < 0), f"has a label outside 0 to {len(labels) - 1}, which line 1 declares"
    )
    cells = pl.Series(owners * len(labels) + columns)
    refuse(~cells.is_first_distinct(), "repeats a label of its line")
    matrix = compress(values.to_numpy(), owners, columns, (len(lines), len(labels)))
    return MatrixTable(source.name, matrix, labels, "line", first)


def _declared_rows(name: str, lines: list[str], count: int) -> list[str]:
    if len(lines) < count or any(line.strip() for line in lines[count:]):
        raise ValueError(f"{name} declares {count:,} rows on line 1, but has {len(lines):,}")
    return lines[:count]
