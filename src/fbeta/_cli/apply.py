"""`fbeta apply`, which calls `Rule.predict` and, given a calibration, `fbeta.expected_score`."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

import fbeta
from fbeta._cli import flags
from fbeta._cli.summary import Summary
from fbeta._core.measure_names import metric_name
from fbeta._core.messages import warn
from fbeta._io.feedback import note

if TYPE_CHECKING:
    from fbeta._core.types import Data
    from fbeta._io.dataset import Dataset
    from fbeta._io.inputs import Write
    from fbeta._io.options import ReadOptions
    from fbeta._rule.rates import Rates, SelectionCounts


class _Applied(NamedTuple):
    counts: "SelectionCounts"
    expected: dict[str, float]
    is_weighted: bool


def apply(
    rule: Annotated[str, Argument(metavar="RULE", help="A file from fbeta tune -o.")],
    file: flags.File,
    *,
    writing: flags.OutputFlags,
    calibration: Annotated[
        str | None,
        Option(metavar="FILE", help="From fbeta calibrate: also say what precision to expect."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COL", help="The sets' keys, if the rule does not name them.")
    ] = None,
    at_most_one: flags.AtMostOne = None,
    where: flags.Where = None,
    average: Annotated[
        str | None,
        Option(metavar="HOW", help="The average that the rule was tuned with, if it does not say."),
    ] = None,
    lower_is_positive: flags.LowerIsPositive = None,
    check_scale: flags.CheckScale = True,
    reading: flags.FileFlags,
) -> Summary:
    """Apply a saved rule to new scores, and watch how much it selects.

    \b
    Examples:
      fbeta apply rule.json new.csv -o decided.csv
      fbeta apply rule.json new.csv --calibration calibration.json
      fbeta apply rule.json test.parquet --lists -o submission.csv
      fbeta apply rule.json probabilities/ -o masks/
    """
    from fbeta._io.inputs import map_new_scores
    from fbeta._io.saved import (
        load_calibration_for,
        load_saved,
        options_for_rule,
        with_writable_labels,
    )
    from fbeta._rule.rates import compare_rates, count_selected

    loaded = load_saved(rule, fbeta.Rule, file, lower_is_positive)
    options = flags.read_options(
        file,
        [reading],
        holds="scores",
        by=by,
        at_most_one=at_most_one,
        where=where,
        like=writing.like,
        doubts_scale=check_scale,
    )
    options = options_for_rule(options, loaded, average)
    calibrator = calibration and load_calibration_for(loaded, calibration, options)
    loaded = with_writable_labels(loaded, options)

    def decide(data: "Dataset") -> "Data":
        keys = {name: data.keywords.get(name) for name in ("by", "at_most_one", "where")}
        predict = partial(loaded.predict, **keys, check_scale=check_scale)
        return data.predict(predict, options.saved_labels)

    def apply_to(data: "Dataset", write: "Write") -> _Applied:
        """Decide a whole table, or one case of a folder."""
        decision = decide(data)
        expected = {}
        if calibrator:
            sample = data.sample("the expected scores are from")
            calibrate = partial(calibrator.predict, check_scale=check_scale)
            proba = sample.predict(calibrate, tuple(map(str, calibrator.columns or ())))
            selected = decide(sample) if data.streamed else decision
            expected = _expected(loaded, proba, selected, _sets(loaded, data, options))
        write(decision)
        columns = data.saved_places(options.saved_labels)
        counts = count_selected(loaded, decision, data.values.size, columns)
        is_weighted = bool(data.layout and data.layout.table.lookup("sample_weight"))
        return _Applied(counts, expected, is_weighted)

    results = map_new_scores(apply_to, options, writing.options(rule, calibration))
    counts, expected, are_weighted = zip(*results, strict=True)
    rates = compare_rates(loaded, counts)
    if any(are_weighted):
        note(f"{file}: it has weights, so it is a sample, whose rate need not be the tuned one")
        rates = rates._replace(warning=None)
    if rates.warning:
        warn(rates.warning)
    return _summarise(loaded, rates, _mean_over_cases(expected), writing.output)


def _sets(rule: "fbeta.Rule", data: "Dataset", options: "ReadOptions") -> dict[str, Any]:
    """Score each class, each label that has a threshold, or else all the items together."""
    # Most classes are absent from most cases, and would drag every mean towards 0.
    sets: dict[str, Any] = {"zero_division": math.nan if options.is_folder else 0}
    if rule.class_axis is not None:
        classes = list(rule.labels)
        if data.values.ndim == 2:  # A table has its columns in an order of its own.
            classes = [classes[at] for at in data.saved_places(options.saved_labels)]
        return sets | {"average": "macro", "class_axis": rule.class_axis, "classes": classes}
    if data.values.ndim > 1:
        sets["average"] = "micro" if isinstance(rule.precision, float) else "macro"
    return sets


def _expected(
    rule: "fbeta.Rule", proba: "Data", selected: "Data", sets: dict[str, Any]
) -> dict[str, float]:
    score = partial(fbeta.expected_score, proba, selected, **sets)
    metric = "jaccard" if rule.metric == "jaccard" else "fbeta"
    return {
        "precision": score(metric="precision"),
        "recall": score(metric="recall"),
        metric_name(metric, rule.beta): score(metric=metric, beta=rule.beta),
    }


def _mean_over_cases(cases: Sequence[dict[str, float]]) -> dict[str, float]:
    means = {}
    for name in cases[0]:
        defined = [case[name] for case in cases if not math.isnan(case[name])]
        means[name] = fmean(defined) if defined else math.nan
    return means


def _summarise(
    rule: "fbeta.Rule", rates: "Rates", expected: dict[str, float], output: str | None
) -> Summary:
    from fbeta._rule.rates import percent

    summary = Summary({"threshold": rule.threshold, "selected_count": rates.selected})
    summary.fields |= {"rate": rates.rate, "tuned_rate": rates.tuned_rate}
    summary.fields |= {"rate_warning": rates.warning, "expected": expected or None}
    rows = [("Classified", f"{rates.selected:,}")]
    if rule.class_axis is None:
        tuned = "unknown" if rates.tuned_rate is None else percent(rates.tuned_rate)
        rows = [
            ("Selected", f"{rates.selected:,} of {rates.items:,}"),
            ("Rate", f"{percent(rates.rate)}  ({tuned} in tuning)"),
        ]
    for name, score in expected.items():
        rows.append((f"Expected {name}", f"{score:.4f}  (if the calibration still holds)"))
    summary.add_table([*rows, ("Written", output or "nothing; say where with -o")])
    if rule.class_axis is not None and rates.tuned_rate is not None:
        shares = {"Rate": rates.rate, "In tuning": rates.tuned_rate}
        columns = {heading: list(map(percent, each)) for heading, each in shares.items()}
        summary.add_long_table({"Class": rule.labels} | columns)
    return summary
