"""`interval` and `compare` on macro means over many rare labels."""

import argparse
import itertools

import numpy as np
from harness import publish
from scipy import optimize

import fbeta

ROWS = 300
HEADER = ["Coverage", "Width", "False rejections"]


def zipf_classes(count, rows):
    """Right 70% of the time, and otherwise a draw from the classes. The rival is its like."""
    frequency = 1 / np.arange(1, count + 1)
    frequency /= frequency.sum()

    def draw(rng):
        y, *guesses = rng.choice(count, (3, rows), p=frequency)
        first, second = (np.where(rng.random(rows) < 0.7, y, guess) for guess in guesses)
        return y, first, (first, second)

    return draw, np.mean(0.7 + 0.3 * frequency)


def uneven_classes(count, rows):
    """The rare classes are the easier. The rival has the same score, and finds them the harder."""
    frequency = 1 / np.arange(1, count + 1)
    frequency /= frequency.sum()

    def true_score(right):
        recall = right + (1 - right) * frequency
        return np.mean(2 * recall / (1 + right + frequency @ (1 - right)))

    rising = np.linspace(0.4, 0.95, count)
    falling = np.linspace(0.75, 0.25, count)
    falling += optimize.brentq(lambda by: true_score(falling + by) - true_score(rising), 0, 0.25)

    def draw(rng):
        y, guess = rng.choice(count, (2, rows), p=frequency)
        pair = [np.where(rng.random(rows) < right[y], y, guess) for right in (rising, falling)]
        return y, pair[0], pair

    return draw, true_score(rising)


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
    """The means over the draws that `HEADER` names."""
    draw, truth = design
    keywords = {"average": "macro", "zero_division": zero_division}
    outcomes = []
    for seed in range(draws):
        y, predicted, pair = draw(rng)
        found = fbeta.interval(y, predicted, **keywords)
        rejects = fbeta.compare(y, *pair, **keywords, random_state=seed).p_value < 0.05
        outcomes.append((found.low <= truth <= found.high, found.high - found.low, rejects))
    return np.mean(outcomes, axis=0)


def cells(outcomes):
    """The worst of each figure over some designs."""
    covers, widths, rejects = np.transpose(outcomes)
    return f"{covers.min():.1%}", f"{widths.max():.2f}", f"{rejects.max():.1%}"


def tails(rng):
    designs = {
        "100": [zipf_classes(100, 5000)],
        "200": [zipf_classes(200, 1000), uneven_classes(200, 2000)],
        "1,000": [zipf_classes(1000, 5000), uneven_classes(1000, 2000)],
    }
    rows = [
        [count, *cells([simulate(design, 1000, rng) for design in alike])]
        for count, alike in designs.items()
    ]
    publish("uncertainty.md", "tails", ["Classes", *HEADER], rows)


def grid(rng):
    """Each number of labels has four models, the last with the score 1 for an empty label."""
    models = (0.3, 0.3, 0), (0.7, 2, 0), (None, 0.3, 0), (0.95, 0.05, 1)
    rows = []
    for span in (0.3, 3), (1, 10), (3, 30), (0.1, 60):
        outcomes = [
            simulate(rare_labels(count, *span, recall, alarms), 250, rng, empty)
            for count, (recall, alarms, empty) in itertools.product((10, 30, 100), models)
        ]
        rows.append(["{} to {}".format(*span), *cells(outcomes)])
        print(rows[-1], flush=True)
    publish("uncertainty.md", "grid", ["Positives a label", *HEADER], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (tails, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table](np.random.default_rng(0))
