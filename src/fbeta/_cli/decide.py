"""`fbeta decide`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from fbeta._cli import flags
from fbeta._cli.direction import check_saved_direction
from fbeta._cli.runner import computing, read_while_starting
from fbeta._cli.saving import load_document
from fbeta._cli.summary import Summary
from fbeta._io.options import ReadOptions

if TYPE_CHECKING:
    from fbeta._calibrate.calibration import Calibration
    from fbeta._core.types import Array, Data
    from fbeta._decide.decision import Decision
    from fbeta._io.dataset import Dataset
    from fbeta._io.masks.case_folder import Case

_Calibrate = Callable[["Data"], "Data"]


class _Outcome(NamedTuple):
    """What is printed of a decision. For a folder, each case counts as one set."""

    expected: float
    exact: bool
    items: int
    set_keys: "Data"
    set_expected: "Data"
    set_counts: "Data"


def decide(
    file: flags.File,
    *,
    writing: flags.OutputFlags,
    calibration: Annotated[
        str | None, Option(metavar="FILE", help="First apply this file from fbeta calibrate.")
    ] = None,
    presence: Annotated[
        str | None,
        Option(
            metavar="HOW",
            help="A set's chance of any positive: peak (the default for masks), independent, "
            "a number or a column.",
        ),
    ] = None,
    min_items: flags.MinItems = 0,
    max_items: flags.MaxItems = None,
    logits: flags.Logits = False,
    lower_is_positive: flags.LowerIsPositive = None,
    check_scale: flags.CheckScale = True,
    measure: flags.MeasureFlags,
    sets: flags.SetFlags,
    exclusive: flags.ClassFlags,
    reading: flags.FileFlags,
    threads: flags.Threads = None,
) -> Summary:
    """Select what has the best expected score; no labels needed.

    \b
    Examples:
      fbeta decide probabilities.csv -o decided.csv
      fbeta decide baskets.csv --by order --zero-division 1 --lists -o submission.csv
      fbeta decide probabilities/ --zero-division 1 -o masks/
    """
    from fbeta._io.masks.pairing import holds_cases

    options = flags.read_options(
        file, sets, exclusive, reading, like=writing.like, probabilities=not logits, logits=logits
    )
    keywords = measure.with_none_label(reading.none_label).keywords | {
        "min_items": min_items,
        "max_items": max_items,
        "none_label": reading.none_label is not None,
        "presence": _plain_presence(presence),
        "logits": logits and calibration is None,
        "lower_is_positive": bool(lower_is_positive) and calibration is None,
        "threads": threads,
    }
    if keywords["presence"] is None:
        options = replace(options, presence=presence)
    options = replace(options, doubts_direction=lower_is_positive is None and calibration is None)
    calibrate = None
    if calibration is not None:
        saved = _load_calibration(calibration, options, lower_is_positive)
        options = _as_calibration_takes(options, saved)
        calibrate = partial(saved.predict, check_scale=check_scale)
        if holds_cases(file, writing.like) and options.class_axis is None:
            options = replace(options, class_axis=saved.class_axis)
    elif not check_scale:
        raise ValueError("--no-check-scale is for the scale of a --calibration; leave it out")

    if holds_cases(file, writing.like):
        writing.check_for_cases()
        outcome = _decide_cases(options, calibrate, keywords, writing.output, calibration)
        return _summarise(outcome, measure.name, "Cases", writing.output)

    from fbeta._io.writing import write_decision

    target = writing.checked(reading, [file, calibration, options.presence])
    data = _read(options, calibrate)
    if target and target.none_label is not None:
        data.check_lists_are_sets()
    decision = _decide(data, keywords)
    if target:
        write_decision(data, _chosen(decision), target, decision.set_none)
    outcome = _Outcome(
        expected=decision.expected,
        exact=decision.exact,
        items=data.values.size,
        set_keys=data.set_names(decision.set_keys),
        set_expected=decision.set_expected,
        set_counts=decision.set_counts,
    )
    summary = _summarise(outcome, measure.name, "Sets", writing.output)
    summary.fields["set_none"] = decision.set_none
    return summary


def _plain_presence(text: str | None) -> str | float | None:
    """The value of --presence, unless it names a column or an array."""
    from fbeta._data.arguments import NAMED_PRESENCES

    if text is None or text in NAMED_PRESENCES:
        return text
    with suppress(ValueError):
        return float(text)
    return None


def _load_calibration(
    name: str, options: ReadOptions, lower_is_positive: bool | None
) -> "Calibration":
    from fbeta._calibrate.calibration import Calibration

    calibration = load_document(name, Calibration, options.file)
    check_saved_direction(name, calibration.lower_is_positive, lower_is_positive)
    if options.logits and not calibration.logits:
        raise ValueError(f"{name} takes probabilities, so leave out --logits")
    return calibration


def _as_calibration_takes(options: ReadOptions, calibration: "Calibration") -> ReadOptions:
    return replace(
        options,
        saved_labels=tuple(map(str, calibration.columns or ())),
        pos_label=calibration.pos_label,
        probabilities=not calibration.logits,
        logits=calibration.logits,
    )


def _chosen(decision: "Decision") -> "Data":
    return decision.selected if decision.labels is None else decision.labels


def _read(options: ReadOptions, calibrate: _Calibrate | None) -> "Dataset":

    data = read_while_starting(replace(options, holds="scores"), "fbeta._decide.decide")
    if calibrate is not None:
        data = replace(data, values=data.predict(calibrate, options.saved_labels))
    data.require_sets()
    return data


def _decide(data: "Dataset", keywords: dict[str, Any]) -> "Decision":
    from fbeta._decide.decide import decide

    if data.presence is not None:
        keywords = keywords | {"presence": data.presence}
    with computing("Deciding"):
        return decide(data.values, **keywords, **data.sets)


def _decide_cases(
    options: ReadOptions,
    calibrate: _Calibrate | None,
    keywords: dict[str, Any],
    output: str | None,
    calibration_file: str | None,
) -> _Outcome:
    import numpy as np

    from fbeta._cli.cases import predict_cases
    from fbeta._decide.decide import decide
    from fbeta._io.masks.case_folder import open_scores

    folder = open_scores(options)

    def decide_case(case: "Case") -> tuple["Array", tuple[float, bool, int, int]]:
        scores = case.read_scores()
        if calibrate is not None:
            scores = calibrate(scores)
        own: dict[str, Any] = {} if case.presence is None else {"presence": case.presence.read()}
        decision = decide(scores, **keywords | own, **folder.keywords)
        count = int(decision.set_counts.sum())
        return _chosen(decision), (decision.expected, decision.exact, count, scores.size)

    with computing(None):
        results = predict_cases(folder, decide_case, output, "Deciding", calibration_file)
    expected, exact, counts, sizes = map(np.array, zip(*results, strict=True))
    counted = expected[~np.isnan(expected)]
    return _Outcome(
        expected=float(counted.mean()) if len(counted) else np.nan,
        exact=bool(exact.all()),
        items=int(sizes.sum()),
        set_keys=[case.name for case in folder.cases],
        set_expected=expected,
        set_counts=counts,
    )


def _summarise(outcome: _Outcome, measure: str, sets: str, output: str | None) -> Summary:
    selected = int(outcome.set_counts.sum())
    summary = Summary(
        {
            "expected": outcome.expected,
            "exact": outcome.exact,
            "selected_count": selected,
            "set_keys": outcome.set_keys,
            "set_expected": outcome.set_expected,
            "set_counts": outcome.set_counts,
        }
    )
    claim = "the best possible" if outcome.exact else "the best found"
    rows = [
        (
            f"Expected {measure}",
            f"{outcome.expected:.4f}  ({claim}, if the probabilities are true)",
        ),
        ("Selected", f"{selected:,} of {outcome.items:,}"),
    ]
    if len(outcome.set_counts) > 1:
        rows.append((sets, f"{len(outcome.set_counts):,}"))
    if output:
        rows.append(("Written", output))
    summary.add_table(rows)
    return summary
