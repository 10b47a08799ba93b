"""`fbeta decide`, which calls `fbeta.decide`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.runner import using_kernels
from fbeta._cli.summary import Summary
from fbeta._io.feedback import step

if TYPE_CHECKING:
    from fbeta._core.types import Data
    from fbeta._io.dataset import Dataset
    from fbeta._io.inputs import Write


class _Outcome(NamedTuple):
    """What is printed of a decision, which itself is written and forgotten."""

    name: str
    expected: float
    exact: bool
    items: int
    set_keys: "Data"
    set_expected: "Data"
    set_counts: "Data"
    set_none: "Data" = None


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
    selection: flags.SelectionFlags,
    check_scale: flags.CheckScale = True,
    measure: flags.MeasureFlags,
    sets: flags.SetFlags,
    at_most_one: flags.AtMostOne = None,
    exclusive: flags.ClassFlags,
    where: flags.Where = None,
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
    from fbeta._io.inputs import map_new_scores
    from fbeta._io.saved import load_saved, options_for_calibration

    options = flags.read_options(
        file,
        [sets, exclusive, reading],
        at_most_one=at_most_one,
        holds="scores",
        like=writing.like,
        where=where,
        presence=presence,
        logits=selection.logits,
        probabilities=not selection.logits,
        doubts_direction=selection.lower_is_positive is None and calibration is None,
    )
    keywords = measure.keywords(reading.none_label) | selection.keywords()
    keywords |= {
        "none_label": reading.none_label is not None,
        "spans": sets.spans,
        "threads": threads,
    }
    calibrate = None
    if calibration is not None:
        saved = load_saved(calibration, fbeta.Calibration, file, selection.lower_is_positive)
        if selection.logits and not saved.logits:
            raise ValueError(f"{calibration} takes probabilities, so leave out --logits")
        options = options_for_calibration(options, saved)
        calibrate = partial(saved.predict, check_scale=check_scale)
        keywords |= {"logits": False, "lower_is_positive": False}  # It gives plain probabilities.
    elif not check_scale:
        raise ValueError("--no-check-scale is for the scale of a --calibration; leave it out")
    else:
        keywords["lower_is_positive"] = bool(selection.lower_is_positive)

    def decide_on(data: "Dataset", write: "Write") -> _Outcome:
        if calibrate is not None:
            data = replace(data, values=data.predict(calibrate, options.saved_labels))
        data.require_sets()
        if writing.output and reading.none_label is not None:
            data.check_lists_are_sets()
        with step("Deciding"):
            decision = fbeta.decide(
                data.values, presence=data.presence, **data.keywords, **keywords
            )
        write(decision.selected if decision.labels is None else decision.labels, decision.set_none)
        return _outcome_of(decision, data)

    with using_kernels("fbeta:decide", file) as start:
        outcomes = map_new_scores(decide_on, options, writing.options(calibration), start)
    if options.is_folder:
        return _summarise(_by_case(file, outcomes), measure.name, "Cases", writing.output)
    return _summarise(outcomes[0], measure.name, "Sets", writing.output)


def _outcome_of(decision: "fbeta.Decision", data: "Dataset") -> _Outcome:
    return _Outcome(
        name=data.name,
        expected=decision.expected,
        exact=decision.exact,
        items=data.values.size,
        set_keys=data.set_names(decision.set_keys),
        set_expected=decision.set_expected,
        set_counts=decision.set_counts,
        set_none=decision.set_none,
    )


def _by_case(folder: str, cases: list[_Outcome]) -> _Outcome:
    """Join the outcomes of a folder's cases, each of which counts as one set."""
    import numpy as np

    expected = np.array([case.expected for case in cases])
    counted = expected[~np.isnan(expected)]
    return _Outcome(
        name=folder,
        expected=float(counted.mean()) if len(counted) else np.nan,
        exact=all(case.exact for case in cases),
        items=sum(case.items for case in cases),
        set_keys=[case.name for case in cases],
        set_expected=expected,
        set_counts=np.array([case.set_counts.sum() for case in cases]),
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
            "set_none": outcome.set_none,
        }
    )
    claim = "the best possible" if outcome.exact else "the best found"
    expected = f"{outcome.expected:.4f}  ({claim}, if the probabilities are true)"
    rows = [(f"Expected {measure}", expected), ("Selected", f"{selected:,} of {outcome.items:,}")]
    if len(outcome.set_counts) > 1:
        rows.append((sets, f"{len(outcome.set_counts):,}"))
    if output:
        rows.append(("Written", output))
    summary.add_table(rows)
    return summary
