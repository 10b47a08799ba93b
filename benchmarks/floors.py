"""How often floors break on the population, what they cost in recall, and how long they take."""

import argparse
import functools
import warnings
from typing import NamedTuple

import numpy as np
from harness import fastest, publish
from scipy import special

import fbeta

DRAWS = 2000
CONFIDENCE = 0.9
PAGE = "floors.md"
# The distance between the classes' means, the prevalence, the rows and the least precision.
NORMAL_DESIGNS = (
    (3, 0.1, 500, 0.8),
    (3, 0.1, 2000, 0.9),
    (3, 0.1, 5000, 0.9),
    (2, 0.1, 5000, 0.7),
    (2, 0.3, 1000, 0.8),
    (3.5, 0.01, 50_000, 0.9),
    (2, 0.02, 20_000, 0.5),
)


class Population(NamedTuple):
    """Scores from high to low, each with its share of the items and its chance of a positive."""

    scores: np.ndarray
    shares: np.ndarray
    chances: np.ndarray

    def draw(self, rows, rng):
        """Labels and scores, in no order."""
        at = rng.permutation(
            np.repeat(np.arange(len(self.scores)), rng.multinomial(rows, self.shares))
        )
        return rng.random(rows) < self.chances[at], self.scores[at]

    def at(self, threshold):
        """The true precision, recall and rate. Selecting nothing promises no precision."""
        selected = self.shares * (self.scores >= threshold)
        hits = selected @ self.chances
        precision = hits / selected.sum() if selected.any() else 1.0
        return precision, hits / (self.shares @ self.chances), selected.sum()


def normal(distance, prevalence, levels=20_001):
    """Two unit normals. The score is the true probability, which suits MAPIE's even grid."""
    x = np.linspace(distance + 6, -6, levels)
    positives = prevalence * np.exp(-((x - distance) ** 2) / 2)
    density = positives + (1 - prevalence) * np.exp(-(x**2) / 2)
    return Population(positives / density, density / density.sum(), positives / density)


def by_rank(chance, levels=20_001):
    """Evenly spread scores, with a chance for each rank between 0, the highest, and 1."""
    ranks = np.linspace(0, 1, levels)
    return Population(1 - ranks, np.full(levels, 1 / levels), chance(ranks))


def ours(y, scores, **keywords):
    return fbeta.tune(y, scores, **keywords, infeasible="skip").threshold


def mapie(y, scores, floor):
    from mapie.risk_control import BinaryClassificationController, precision

    controller = BinaryClassificationController(
        predict_function=lambda p: np.column_stack([1 - p, p]),
        risk=precision,
        target_level=floor,
        confidence_level=CONFIDENCE,
    )
    threshold = controller.calibrate(scores, y.astype(int)).best_predict_param
    return np.inf if threshold is None else threshold


def peer(rng):
    rows = []
    for distance, prevalence, size, floor in NORMAL_DESIGNS:
        population = normal(distance, prevalence)
        goal = {"metric": "recall", "min_precision": floor}
        found = []
        for _ in range(DRAWS):
            y, scores = population.draw(size, rng)
            thresholds = (
                ours(y, scores, **goal),
                mapie(y, scores, floor),
                ours(y, scores, **goal, confidence=CONFIDENCE),
            )
            found.append([population.at(threshold) for threshold in thresholds])
        precision, recall, _ = np.transpose(found)
        cells = [
            f"{np.mean(p < floor):.1%}, {r.mean():.3f}"
            for p, r in zip(precision, recall, strict=True)
        ]
        gain = recall[2].mean() - recall[1].mean()
        rows.append([distance, prevalence, f"{size:,}", floor, *cells, f"{gain:+.3f}"])
        print(rows[-1], flush=True)
    header = ["Distance", "Prevalence", "Rows", "Floor", "No confidence", "MAPIE", "fbeta", "Gain"]
    publish(PAGE, "peer", header, rows)


def awkward(rng):
    smooth = normal(2, 0.3)
    populations = {
        "normal": smooth,
        "tied: 25 levels": normal(2, 0.3, levels=25),
        "tied: 5 levels": by_rank(lambda rank: 0.9 - 0.85 * rank**1.5, levels=5),
        "skewed: log-normal": smooth._replace(scores=np.exp(3 * special.logit(smooth.scores))),
        "the top 2% are mostly wrong": by_rank(
            lambda rank: np.where(rank < 0.02, 0.3, 0.98 - 0.9 * rank)
        ),
        "precision waves about the floor": by_rank(lambda rank: 0.7 + 0.25 * np.cos(40 * rank)),
        "precision just under the floor": by_rank(lambda rank: np.full(len(rank), 0.699)),
    }
    floors = {"min_precision": 0.7, "min_recall": 0.8, "max_rate": 0.3}
    goals = [
        {"metric": "recall", "min_precision": 0.7},
        {"metric": "precision", "min_recall": 0.8},
        {"metric": "recall", "max_rate": 0.3},
        {"metric": "recall", "min_precision": 0.7, "max_rate": 0.3},
    ]
    rows = []
    for name, population in populations.items():
        broken = np.zeros(len(goals))
        for _ in range(DRAWS):
            y, scores = population.draw(1000, rng)
            for at, goal in enumerate(goals):
                threshold = ours(y, scores, **goal, confidence=CONFIDENCE)
                margins = np.subtract(population.at(threshold), list(floors.values())) * [1, 1, -1]
                broken[at] += any(margins[[floor in goal for floor in floors]] < 0)
        rows.append([name, *(f"{share:.1%}" for share in broken / DRAWS)])
        print(rows[-1], flush=True)
    header = ["Scores", "Precision 0.7", "Recall 0.8", "Rate 0.3", "Precision and rate"]
    publish(PAGE, "awkward", header, rows)


def speed(rng):
    scores = rng.beta(0.3, 2.7, 10**7)
    y = rng.random(len(scores)) < scores
    certified = {"confidence": CONFIDENCE}
    cases = {
        "F1": {},
        **{name: {"metric": name} for name in ("jaccard", "precision", "recall", "mcc")},
        "balanced_accuracy": {"metric": "balanced_accuracy"},
        "certified precision": {"metric": "recall", "min_precision": 0.6, **certified},
        "certified recall": {"metric": "precision", "min_recall": 0.8, **certified},
        "certified rate": {"metric": "recall", "max_rate": 0.05, **certified},
        "a function": {"metric": lambda tp, fp, fn, tn: -fp - 5 * fn},
    }
    calls = [functools.partial(fbeta.tune, y, scores, threads=1, **each) for each in cases.values()]
    times = fastest(*calls)
    rows = [
        [name, f"{1000 * time:,.0f} ms", f"{time / times[0]:.2f}"]
        for name, time in zip(cases, times, strict=True)
    ]
    publish(PAGE, "speed", ["Goal", "Time", "Ratio to F1"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (peer, awkward, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    warnings.simplefilter("ignore")  # Both libraries warn when they can promise nothing.
    tables[parser.parse_args().table](np.random.default_rng(0))
