"""The flags that commands share, in groups. A command takes a group as one parameter."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from typer import Argument, Option

from fbeta._core.measure_names import METRICS, parse_objective
from fbeta._core.messages import argument, listing
from fbeta._io.options import Dialect, ReadOptions, WriteOptions


def _flag(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text)


File = Annotated[
    str,
    Argument(metavar="FILE", help='A file, a folder or glob of cases or Parquet files, or "-".'),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]
Logits = Annotated[
    bool, Option("--logits", help="Scores are unbounded, with 0 as their even odds.")
]
LowerIsPositive = Annotated[
    bool | None,
    Option(
        "--lower-is-positive/--no-lower-is-positive",
        show_default=False,
        help="Whether low scores are the positives, as with distances.",
    ),
]
CheckScale = Annotated[
    bool,
    Option(
        "--check-scale/--no-check-scale", help="Refuse scores that cannot be on the tuning scale."
    ),
]
IgnoreEmpty = Annotated[
    bool, Option("--ignore-empty", help="Leave sets with nothing true out of the mean.")
]
AtMostOne = Annotated[
    list[str] | None,
    _flag("--at-most-one", "COL", "Select at most one row for each key; twice for one to one."),
]
Where = Annotated[
    str | None,
    _flag("--where", "ARRAY", "For entities, the array that marks each word's first piece."),
]
Beta = Annotated[float, _flag("--beta", "B", "How many times as much recall matters as precision.")]
Confidence = Annotated[float, _flag("--confidence", "C", "The level of the interval.")]
Folds = Annotated[int, _flag("--cv", "K", "Folds for the held-out score.")]
Seed = Annotated[int, _flag("--random-state", "N", "The seed of folds and samples.")]
Threads = Annotated[int | None, _flag("--threads", "N", "Threads to use. Default: all cores.")]


@dataclass(frozen=True)
class OutputFlags:
    """The flags that say where a decision goes, and in which form."""

    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="OUT",
            help="Write the decision, in the format of its suffix; for cases, a folder.",
        ),
    ] = None
    lists: Annotated[
        bool, Option("--lists", help="Write each id with a list of its chosen labels.")
    ] = False
    lists_column: Annotated[
        str | None, _flag("--lists-column", "NAME", "The name of the column of lists.")
    ] = None
    like: Annotated[
        str | None,
        _flag("--like", "FOLDER", "Write masks with the format, geometry and palette of these."),
    ] = None

    def options(self, *saved_files: str | None) -> WriteOptions:
        given = tuple(filter(None, saved_files))
        return WriteOptions(self.output, self.lists, self.lists_column, given)


@dataclass(frozen=True)
class MeasureFlags:
    """The flags that choose the measure."""

    beta: Beta = 1.0
    metric: Annotated[str, _flag("--metric", "NAME", f"The measure: {', '.join(METRICS)}.")] = (
        "fbeta"
    )
    costs: Annotated[
        str | None, _flag("--costs", "FP,FN", "Minimise the cost of the two kinds of error.")
    ] = None
    zero_division: Annotated[
        str | None,
        _flag(
            "--zero-division",
            "Z",
            "The score of nothing on nothing; nan leaves it out. Default: 0, with a warning.",
        ),
    ] = None

    @property
    def name(self) -> str:
        return parse_objective(**self.keywords()).name

    def keywords(self, none_label: str | None = None) -> dict[str, Any]:
        # Where "nothing" is a label, it is right to predict nothing for an empty truth.
        default = "warn" if none_label is None else "1"
        empty: float | str = default if self.zero_division is None else self.zero_division
        with suppress(ValueError):  # The library judges any other word.
            empty = float(empty)
        if self.costs is not None and (self.beta, self.metric) != (1, "fbeta"):
            raise ValueError("--costs is a measure of its own, so leave out --metric and --beta")
        metric = self.metric if self.costs is None else _parse_costs(self.costs)
        return {"beta": self.beta, "metric": metric, "zero_division": empty}


@dataclass(frozen=True)
class FloorFlags:
    """The flags that constrain precision, recall and the rate of selection."""

    min_precision: Annotated[
        str | None, _flag("--min-precision", "P", "Require this much; or cat=0.9,dog=0.8.")
    ] = None
    min_recall: Annotated[str | None, _flag("--min-recall", "R", "Require this much.")] = None
    max_rate: Annotated[str | None, _flag("--max-rate", "S", "Select at most this share.")] = None
    floor_confidence: Annotated[
        str,
        _flag("--floor-confidence", "C", "Make them hold on new rows, this surely; or none."),
    ] = "0.9"
    infeasible: Annotated[
        str, _flag("--infeasible", "HOW", "If a label cannot meet them: raise, or skip it.")
    ] = "raise"

    def keywords(self, labels: Sequence[str] | None) -> dict[str, Any]:
        """Return the library's keywords, with any floors by label in the order of `labels`."""
        texts = {name: getattr(self, name) for name in ("min_precision", "min_recall", "max_rate")}
        floors = {name: _parse_floor(name, text, labels) for name, text in texts.items()}
        confidence = _parse_confidence(self.floor_confidence)
        return floors | {"confidence": confidence, "infeasible": self.infeasible}


@dataclass(frozen=True)
class SelectionFlags:
    """The flags that limit what is selected, and say what the scores mean."""

    min_items: Annotated[int, _flag("--min-items", "N", "Select at least N of each set.")] = 0
    max_items: Annotated[int | None, _flag("--max-items", "N", "Select at most N of each set.")] = (
        None
    )
    logits: Logits = False
    lower_is_positive: LowerIsPositive = None

    @property
    def has_limits(self) -> bool:
        return bool(self.min_items or self.max_items)

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class SetFlags:
    """The flags that say what a set is."""

    average: Annotated[
        str,
        _flag(
            "--average", "HOW", "A set is each label (macro), each row (samples) or all (micro)."
        ),
    ] = "binary"
    by: Annotated[str | None, _flag("--by", "COL", "A set is the rows that agree in COL.")] = None
    axis: Annotated[str | None, _flag("--axis", "A,B", "A set lies along these axes.")] = None
    ignore_class: Annotated[
        list[str] | None,
        _flag("--ignore-class", "NAME", "Leave this class out of the mean; repeat it for more."),
    ] = None
    spans: Annotated[
        bool | None,
        Option(
            "--spans/--no-spans",
            show_default=False,
            help="Count whole entities, or tokens. Default: entities, for tags such as B-PER.",
        ),
    ] = None


@dataclass(frozen=True)
class ClassFlags:
    """The flag for scores of exclusive classes."""

    class_axis: Annotated[
        int | None, _flag("--class-axis", "A", "Each item has one class; in a table, A is 1.")
    ] = None


@dataclass(frozen=True)
class TruthFlags:
    """The flags that say where the truth is, and what its labels mean."""

    truth: Annotated[
        str | None, _flag("--truth", "FILE", "The truth, if it is in another file or folder.")
    ] = None
    label: Annotated[
        list[str] | None, _flag("--label", "COL", "The truth's column; repeat it, or use a *.")
    ] = None
    pos_label: Annotated[
        str | None, _flag("--pos-label", "LABEL", "The positive label, unless it is 1 or yes.")
    ] = None
    ignore_index: Annotated[
        list[str] | None,
        _flag("--ignore-index", "LABEL", "Skip the items with this truth; repeat it for more."),
    ] = None
    binarize: Annotated[
        float | None, _flag("--binarize", "LEVEL", "A grey mask is positive from this level up.")
    ] = None
    sample_weight: Annotated[
        str | None, _flag("--sample-weight", "COL", "The column of weights.")
    ] = None
    ignore_unscored: Annotated[
        bool, Option("--ignore-unscored", help="Leave out truth that has no score.")
    ] = False
    by_position: Annotated[
        bool, Option("--by-position", help="Match the two files' rows by their order, not by id.")
    ] = False


@dataclass(frozen=True)
class SampleFlags:
    """The flags that say how the rows were sampled."""

    missed_positives: Annotated[
        float, _flag("--missed-positives", "N", "Positives that are in neither file.")
    ] = 0
    groups: Annotated[
        str | None,
        _flag("--groups", "COL", "Rows that stay together in folds; for cases, a regex on names."),
    ] = None


@dataclass(frozen=True)
class FileFlags:
    """The flags that say how to read the file."""

    score: Annotated[
        list[str] | None, _flag("--score", "COL", "The scores' column; repeat it, or use a *.")
    ] = None
    id: Annotated[
        list[str] | None, _flag("--id", "COL", "The ids' column; twice for a group and an item.")
    ] = None
    classes: Annotated[
        str | None, _flag("--classes", "A,B,C", "Names for the entries of a list or an array.")
    ] = None
    separator: Annotated[
        str | None, _flag("--separator", "CHAR", r"What separates columns; \t is a tab.")
    ] = None
    decimal: Annotated[str | None, _flag("--decimal", "CHAR", 'The decimal mark: "." or ",".')] = (
        None
    )
    encoding: Annotated[
        str | None, _flag("--encoding", "NAME", "The encoding of text that is not UTF-8.")
    ] = None
    header_row: Annotated[
        list[int] | None,
        _flag("--header-row", "N", "The row with the column names, or 0; again for a second file."),
    ] = None
    sheet: Annotated[str | None, _flag("--sheet", "NAME", "The sheet of a workbook.")] = None
    list_separator: Annotated[
        str | None, _flag("--list-separator", "CHAR", "What separates the labels in a list.")
    ] = None
    none_label: Annotated[
        str | None, _flag("--none-label", "TEXT", "In a list, this stands for no labels at all.")
    ] = None
    array_order: Annotated[
        str | None,
        _flag("--array-order", "ORDER", "How arrays hold NIfTI's voxels: xyz, zyx, ras or sar."),
    ] = None
    scheduler: Annotated[
        str | None, _flag("--scheduler", "ADDRESS", "Read and compute on this Dask cluster.")
    ] = None


def read_options(file: str, groups: Sequence[Any], **fields: Any) -> ReadOptions:
    """Gather these groups of flags, and any further `fields`, into the file layer's options."""
    from fbeta._io.masks.pairing import holds_cases

    for group in groups:
        fields |= {name: value for name, value in asdict(group).items() if value is not None}
    of_dialect = {name: fields.pop(name) for name in Dialect.__annotations__ if name in fields}
    dialect = _checked_dialect(Dialect(**of_dialect))
    for name in ("score", "label", "id", "at_most_one", "ignore_index", "ignore_class"):
        fields[name] = tuple(fields.get(name) or ())
    records = fields["at_most_one"]
    if len(records) > 2 or len(set(records)) < len(records):
        raise ValueError("--at-most-one names one column, or two different ones")
    if (none := fields.get("none_label")) is not None and (not none or none != none.strip()):
        raise ValueError(f"--none-label takes a word such as None, not {none!r}")
    if "classes" in fields:
        fields["classes"] = tuple(name.strip() for name in fields["classes"].split(","))
    if "axis" in fields:
        fields["axis"] = _parse_axes(fields["axis"])
    partners = [fields.get(name) for name in ("truth", "against", "like")]
    return ReadOptions(file, dialect, is_folder=holds_cases(file, *partners), **fields)


def _checked_dialect(dialect: Dialect) -> Dialect:
    if dialect.separator == r"\t":  # A real tab is hard to type.
        dialect = replace(dialect, separator="\t")
    is_one_character = dialect.separator is None or len(dialect.separator) == 1
    if not is_one_character or dialect.list_separator == "":
        raise ValueError("a separator is one character")
    if dialect.decimal not in (None, ".", ","):
        raise ValueError(f'--decimal is "." or ",", not {dialect.decimal!r}')
    if min(dialect.header_row, default=0) < 0:
        raise ValueError("--header-row counts from 1, and is 0 for none")
    if len(dialect.header_row) > 2:
        raise ValueError("--header-row takes one value for the first file, and one for the others")
    return replace(dialect, header_row=tuple(dialect.header_row))


def _parse_costs(text: str) -> Any:
    from fbeta._core.measures import Costs

    with suppress(ValueError):
        false_positive, false_negative = map(float, text.split(","))
        if 0 < false_positive < math.inf and 0 < false_negative < math.inf:
            return Costs(false_positive=false_positive, false_negative=false_negative)
    raise ValueError(
        f"--costs takes what a false positive and a false negative cost, both above 0, such as "
        f"1,20, not {text!r}"
    )


def _parse_floor(name: str, text: str | None, labels: Sequence[str] | None) -> Any:
    """Parse one number, or one for each label into a list in the order of the labels."""
    if text is None:
        return None
    try:
        if "=" not in text:
            return float(text)
        pairs = [part.rsplit("=", 1) for part in text.split(",")]
        by_label = {label.strip(): float(floor) for label, floor in pairs}
    except ValueError:
        raise ValueError(
            f"{argument(name)} takes a number such as 0.9, or one for each label such as "
            f"cat=0.9,dog=0.8, not {text!r}"
        ) from None
    names = [str(label) for label in labels or ()]
    if by_label.keys() != set(names) or len(by_label) < len(pairs):
        found = f"the labels are {listing(names)}" if names else "the file has only one score"
        raise ValueError(f"{argument(name)} must name each label once, and {found}")
    return [by_label[label] for label in names]


def _parse_confidence(text: str) -> float | None:
    if text.casefold() == "none":
        return None
    try:
        return float(text)
    except ValueError:
        raise ValueError(
            f"--floor-confidence takes a number such as 0.9, or none, not {text!r}"
        ) from None


def _parse_axes(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise ValueError(f"--axis takes numbers, such as -2,-1, not {text!r}") from None
