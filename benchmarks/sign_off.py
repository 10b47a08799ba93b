"""The counts that open the report, and the watch that `fbeta apply` keeps on a rule."""

import argparse
import warnings
from collections import defaultdict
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
    """Set the report's figures beside those that each sample's rule has on the whole pool.

    Return the share of samples that gave a rule, the lowest coverage of a count by the report's
    intervals and by held-out ones, and the mean error of the report's recall.
    """
    held = []
    errors = []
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
            errors.append(findings.outlook.recall.estimate - selected[y].mean())
    ours, held_out = np.mean(held, axis=0).min(axis=1)
    return len(held) / len(samples), ours, held_out, np.mean(errors)


def report_rows(pools, samples):
    found = defaultdict(list)
    for name, (y, scores) in pools.items():
        for labels, drawn in samples[name].items():
            found[labels].append(coverage(y, scores, drawn))
        goal = {"metric": "recall", "min_precision": 0.2 if "weak" in name else 0.6}
        found[f"{labels}, with a floor"].append(coverage(y, scores, drawn, **goal))
    for labels, of_pools in found.items():
        *shares, errors = np.transpose(of_pools)
        lowest = [f"{each.min():.0%}" for each in shares]
        yield [labels, *lowest, f"{errors.min():+.3f} to {errors.max():+.3f}"]


def warns(rule, rate, rows):
    counts = count_selected(rule, rng.random(rows) < rate, rows, np.arange(0))
    return compare_rates(rule, [counts]).warning is not None


def warning_rows(pools, samples):
    shares = defaultdict(list)
    for labels in next(iter(samples.values())):
        tuned = []
        for name, (y, scores) in pools.items():
            for rows, weights in samples[name][labels]:
                rule = fbeta.tune(y[rows], scores[rows], sample_weight=weights)
                tuned.append((rule, np.mean(scores >= rule.threshold)))
        for size in BATCH_ROWS:
            warned = [[warns(rule, by * rate, size) for rule, rate in tuned] for by in CHANGES]
            shares[size].append(np.mean(warned, axis=1))
    for size, of_designs in shares.items():
        unchanged, more, fewer = np.transpose(of_designs)
        worst = unchanged.max(), more.min(), fewer.min()
        yield [f"{size:,}", *(f"{each:.1%}" for each in worst)]


def expected_rows(flights):
    y, month = flights["y"], flights["month"]
    for model in "weak", "strong":
        past = y[month <= 6], flights[model][month <= 6]
        rule = fbeta.tune(*past)
        calibration = fbeta.calibrate(*past)
        cells = []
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
            cells.append("{:.3f} ({:.3f})".format(*np.mean(errors, axis=0)))
        yield [model, *cells]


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

    header = ["Labels", "Gave a rule", "Coverage", "Held-out intervals alone", "Bias of recall"]
    publish("uncertainty.md", "report", header, report_rows(pools, samples))
    header = ["Batch rows", "No change", "Three times", "A third"]
    publish("drift.md", "warnings", header, warning_rows(pools, samples))
    header = ["Model", "Precision", "Recall", "F1"]
    publish("drift.md", "expected", header, expected_rows(load_dataset(folder, "pool_flights")))
