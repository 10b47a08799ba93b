"""`interval` and `compare` on macro means over many rare labels."""

import argparse
import itertools
import warnings

import numpy as np
from harness import publish

import fbeta

ROWS = 300
HEADER = ["`interval` covers", "Covers or warns", "`compare` rejects", "Rejects quietly", "Warns"]


def zipf_classes(count, rows):
    """Right 70% of the time, and otherwise a draw from the classes. The rival is its like."""
    frequency = 1 / np.arange(1, count + 1)
    frequency /= frequency.sum()

    def draw(rng):
        y, *guesses = rng.choice(count, (3, rows), p=frequency)
        first, second = (np.where(rng.random(rows) < 0.7, y, guess) for guess in guesses)
        return y, first, (first, second)

    return draw, np.mean(0.7 + 0.3 * frequency)


def rare_labels(count, fewest, most, recall, alarms):
    """Labels that expect from `fewest` to `most` positives, and `alarms` times as many false ones.

    The null is a recall of 0.5 with no false positives, against a recall of 1 with the same F1.
    """
    prevalence = np.geomspace(fewest, most, count) / ROWS
    recall = np.linspace(0.2, 0.9, count) if recall is None else recall
    alarm_rate = alarms * prevalence

    def draw(rng):
        y = rng.random((ROWS, count)) < prevalence
        own, cautious, eager = rng.random((3, ROWS, count))
        pair = y & (cautious < 0.5), y | (eager < prevalence / (1 - prevalence))
        return y, own < np.where(y, recall, alarm_rate), pair

    hits = recall * prevalence
    return draw, np.mean(2 * hits / (hits + prevalence + alarm_rate * (1 - prevalence)))


def simulate(design, draws, rng, zero_division=0):
    """The shares of draws that `HEADER` names."""
    draw, truth = design
    keywords = {"average": "macro", "zero_division": zero_division}
    outcomes = []
    for seed in range(draws):
        y, predicted, pair = draw(rng)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = fbeta.interval(y, predicted, **keywords)
            warns = bool(caught)
            caught.clear()
            rejects = fbeta.compare(y, *pair, **keywords, random_state=seed).p_value < 0.05
        covers = found.low <= truth <= found.high
        outcomes.append((covers, covers or warns, rejects, rejects and not caught, warns))
    return np.mean(outcomes, axis=0)


def tails(rng):
    designs = {
        "1,000 classes of frequency 1/rank, 5,000 rows": zipf_classes(1000, 5000),
        "200 such classes, 1,000 rows": zipf_classes(200, 1000),
        "100 such classes, 5,000 rows": zipf_classes(100, 5000),
        "100 labels with 0.3 to 3 positives expected": rare_labels(100, 0.3, 3, 0.7, 0.3),
    }
    rows = [
        [name, *(f"{share:.1%}" for share in simulate(design, 1000, rng))]
        for name, design in designs.items()
    ]
    publish("uncertainty.md", "tails", ["Design", *HEADER], rows)


def grid(rng):
    """Each row has four models, the last with the score 1 for an empty label."""
    models = (0.3, 0.3, 0), (0.7, 2, 0), (None, 0.3, 0), (0.95, 0.05, 1)
    rows = []
    for count, span in itertools.product((10, 30, 100), ((0.3, 3), (1, 10), (3, 30), (0.1, 60))):
        shares = np.array(
            [
                simulate(rare_labels(count, *span, recall, alarms), 250, rng, empty)
                for recall, alarms, empty in models
            ]
        )
        worst = [*shares[:, :2].min(axis=0), *shares[:, 2:].max(axis=0)]
        rows.append([count, "{} to {}".format(*span), *(f"{share:.1%}" for share in worst)])
        print(rows[-1], flush=True)
    publish("uncertainty.md", "grid", ["Labels", "Positives expected", *HEADER], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (tails, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table](np.random.default_rng(0))
