"""The counts that open the report, and the watch that `fbeta apply` keeps on a rule."""

import argparse
import warnings
from contextlib import suppress

import numpy as np
from harness import load_dataset, publish

import fbeta
from fbeta._assess.evaluate import evaluation_of, hold_contest
from fbeta._assess.outlook import outlook_of
from fbeta._assess.report_findings import findings_of_rows
from fbeta._data.arguments import Arguments
from fbeta._rule.rates import compare_rates, count_selected

DRAWS = 200
POOLS = (("flights", "weak"), ("flights", "strong"), ("reuters", "p"), ("bibtex", "p"))
BATCH_ROWS = (30, 1000, 20_000)
CHANGES = (1, 3, 1 / 3)
rng = np.random.default_rng(0)


def uniform(scores, size=3000):
    return rng.integers(len(scores), size=size), None


def designed(scores, size=300):
    sample = fbeta.sample_to_label(scores, size, random_state=int(rng.integers(2**31)))
    return sample.rows, sample.weights


def holds(interval, count):
    return interval.low <= count <= interval.high


def coverage(y, scores, samples, **keywords):
    """How many samples gave a rule, and how often each count's limits held that of the pool."""
    held = []
    for rows, weights in samples:
        arguments = Arguments(sample_weight=weights, **keywords)
        with suppress(ValueError):  # The floor cannot be certified.
            contest = hold_contest(y[rows], scores[rows], arguments, 5, 0)
            found = evaluation_of(contest, False, 0)
            if found.rule is None:
                continue
            findings = findings_of_rows(contest, found, None)
            selected = scores >= found.rule.threshold
            outcomes = [selected, selected & y, selected & ~y, y & ~selected]
            counts = np.mean(outcomes, axis=1) * findings.stands_for
            both = findings.outlook, outlook_of(contest.predicted[found.recommended])
            held.append([list(map(holds, each[:4], counts)) for each in both])
    ours, held_out = 100 * np.mean(held, axis=0)
    return [len(held), *(f"{each:.0f}" for each in [*ours, held_out.min()])]


def report_rows(pools, samples):
    for name, (y, scores) in pools.items():
        floor = 0.2 if "weak" in name else 0.6
        for labels, drawn in samples[name].items():
            yield [name, labels, "F1", *coverage(y, scores, drawn)]
        cells = coverage(y, scores, drawn, metric="recall", min_precision=floor)
        yield [name, labels, f"recall, at a precision of {floor}", *cells]


def warns(rule, rate, rows):
    counts = count_selected(rule, rng.random(rows) < rate, rows, np.arange(0))
    return compare_rates(rule, [counts]).warning is not None


def warning_rows(pools, samples):
    for labels in next(iter(samples.values())):
        tuned = []
        for name, (y, scores) in pools.items():
            for rows, weights in samples[name][labels]:
                rule = fbeta.tune(y[rows], scores[rows], sample_weight=weights)
                tuned.append((rule, np.mean(scores >= rule.threshold)))
        for size in BATCH_ROWS:
            shares = [[warns(rule, by * rate, size) for rule, rate in tuned] for by in CHANGES]
            yield [labels, f"{size:,}", *(f"{100 * np.mean(each):.1f}" for each in shares)]


def expected_rows(flights):
    y, month = flights["y"], flights["month"]
    for model in "weak", "strong":
        past = y[month <= 6], flights[model][month <= 6]
        rule = fbeta.tune(*past)
        calibration = fbeta.calibrate(*past)
        for metric in "precision", "recall", "fbeta":
            before = fbeta.score(past[0], rule.predict(past[1]), metric=metric)
            errors = []
            for each in range(7, 13):
                scores = flights[model][month == each]
                selected = rule.predict(scores)
                expected = fbeta.expected_score(
                    calibration.predict(scores), selected, metric=metric
                )
                true = fbeta.score(y[month == each], selected, metric=metric)
                errors.append([abs(expected - true), abs(before - true)])
            name = "F1" if metric == "fbeta" else metric
            yield [model, name, *(f"{error:.3f}" for error in np.mean(errors, axis=0))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    pools = {}
    for name, column in POOLS:
        data = load_dataset(folder, f"pool_{name}")
        title = name if column == "p" else f"{name}, {column}"
        pools[title] = data["y"].astype(bool), data[column].astype(np.float64)
    designs = {"3,000 random": uniform, "300 designed": designed}
    samples = {
        name: {labels: [draw(scores) for _ in range(DRAWS)] for labels, draw in designs.items()}
        for name, (_, scores) in pools.items()
    }

    counts = ["Selected", "Caught", "False alarms", "Missed"]
    header = ["Pool", "Labels", "Aim", "Rules", *counts, "Held out alone"]
    publish("uncertainty.md", "report", header, report_rows(pools, samples))
    header = ["Labels", "Rows in the batch", "No change", "Three times", "A third"]
    publish("drift.md", "warnings", header, warning_rows(pools, samples))
    header = ["Model", "Measure", "Expected", "No change"]
    publish("drift.md", "expected", header, expected_rows(load_dataset(folder, "pool_flights")))
