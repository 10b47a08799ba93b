"""How often floors break on the population, what they cost in recall, and how long they take."""

import argparse
import functools
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from harness import fastest, load_dataset, publish
from scipy import special
from uncertainty import POOLS, draw_strata, sampling_designs

import fbeta

DRAWS = 2000
CONFIDENCE = 0.9
PAGE = "floors.md"
TAGS = {"Reuters": 90, "Bibtex": 159}  # These pools have a score for each tag of each document.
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
    broken = []
    recalls = []
    for distance, prevalence, size, floor in NORMAL_DESIGNS:
        population = normal(distance, prevalence)
        goal = {"metric": "recall", "min_precision": floor}
        found = []
        for _ in range(DRAWS):
            y, scores = population.draw(size, rng)
            thresholds = (
                ours(y, scores, **goal, confidence=None),
                mapie(y, scores, floor),
                ours(y, scores, **goal),
            )
            found.append([population.at(threshold) for threshold in thresholds])
        precision, recall, _ = np.transpose(found)
        broken.append(np.mean(precision < floor, axis=1))
        recalls.append(recall.mean(axis=1))
        print(distance, prevalence, size, floor, broken[-1], recalls[-1], flush=True)
    names = "`confidence=None`", "MAPIE", "fbeta"
    rows = [
        [name, f"{shares.max():.1%}", f"{recall.mean():.2f}", f"{recall.min():.2f}"]
        for name, shares, recall in zip(
            names, np.transpose(broken), np.transpose(recalls), strict=True
        )
    ]
    publish(PAGE, "peer", ["Method", "Broken, at most", "Mean recall", "Lowest recall"], rows)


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
    shares = {}
    for name, population in populations.items():
        broken = np.zeros(len(goals))
        for _ in range(DRAWS):
            y, scores = population.draw(1000, rng)
            for at, goal in enumerate(goals):
                threshold = ours(y, scores, **goal)
                margins = np.subtract(population.at(threshold), list(floors.values())) * [1, 1, -1]
                broken[at] += any(margins[[floor in goal for floor in floors]] < 0)
        shares[name] = broken / DRAWS
        print(name, shares[name], flush=True)
    summary = {"normal": shares.pop("normal"), "awkward": np.max(list(shares.values()), axis=0)}
    rows = [[name, *(f"{share:.1%}" for share in each)] for name, each in summary.items()]
    header = ["Scores", "Precision 0.7", "Recall 0.8", "Rate 0.3", "Precision and rate"]
    publish(PAGE, "awkward", header, rows)


def weighted_samples(rng, y, scores):
    """Ways to draw 1,000 rows of a pool with unequal chances."""
    designs = sampling_designs(y, scores, fbeta.tune(y, scores).predict(scores))
    del designs["1% of negatives"]  # It takes every positive, so recall has no doubt.

    def draw(strata, sizes):
        rows, weights = draw_strata(rng, strata, 2 * np.array(sizes))
        return y[rows], scores[rows], {"sample_weight": weights}

    names = {"audit": "by prediction", "250 of each class": "by class"}
    return {
        f"stratified {names.get(name, name)}": functools.partial(draw, *design)
        for name, design in designs.items()
    }


def samples_of_units(rng, y, scores, count):
    """Ways to pass `count` whole rows of these matrices, whose items err together."""

    def draw(as_groups):
        rows = rng.integers(len(y), size=count)
        if not as_groups:
            return y[rows], scores[rows], {"average": "micro"}
        return (
            y[rows].ravel(),
            scores[rows].ravel(),
            {"groups": np.arange(count).repeat(y.shape[1])},
        )

    return {"micro": functools.partial(draw, False), "groups": functools.partial(draw, True)}


def pools_and_samples(rng, folder):
    """Each population's name, labels and scores, and the ways to draw from it."""
    for name, (file, column) in POOLS.items():
        pool = load_dataset(folder, file)
        y, scores = pool["y"], pool[column]

        def plain(y=y, scores=scores):
            rows = rng.integers(len(y), size=20_000)
            return y[rows], scores[rows], {}

        samples = {"plain": plain} | weighted_samples(rng, y, scores)
        if name in TAGS:
            by_document = (each.reshape(-1, TAGS[name]) for each in (y, scores))
            samples |= samples_of_units(rng, *by_document, count=200)
        yield name, y, scores, samples

    # Each patient has a share of positives, and a shift in all their scores, of their own.
    y = rng.random((20_000, 20)) < rng.beta(0.5, 4.5, (20_000, 1))
    scores = 3 * y + rng.normal(size=y.shape) + rng.normal(0, 0.7, (20_000, 1))
    yield "patients", y.ravel(), scores.ravel(), samples_of_units(rng, y, scores, count=200)


def designs(rng, folder):
    outcomes = defaultdict(list)
    for name, y, scores, samples in pools_and_samples(rng, folder):
        curve = fbeta.curve(y, scores)
        rates = np.searchsorted(np.sort(-scores), -curve.thresholds, side="right") / len(y)
        # The rate is negated, so that every floor is a lower bound.
        figures = {"min_precision": curve.precision, "min_recall": curve.recall, "max_rate": -rates}
        floor_of_precision = min(round(curve.precision[curve.recall.searchsorted(0.5)], 2), 0.8)
        goals = {
            "min_precision": (floor_of_precision, "recall"),
            "min_recall": (0.7, "precision"),
            "max_rate": (round(1.5 * y.mean(), 3), "recall"),
        }
        for design, draw in samples.items():
            found = np.empty((DRAWS // 2, len(goals), 2))
            for thresholds in found:
                *sample, keywords = draw()
                for each, (floor, (value, metric)) in zip(thresholds, goals.items(), strict=True):
                    goal = keywords | {floor: value, "metric": metric}
                    each[:] = ours(*sample, **goal, confidence=None), ours(*sample, **goal)
            cuts = np.searchsorted(-curve.thresholds, -found, side="right") - 1
            broken = []
            for at, (floor, (value, _)) in enumerate(goals.items()):
                own = cuts[:, at]
                bound = -value if floor == "max_rate" else value
                broken.append(np.mean((figures[floor][own] < bound) & (own > 0), axis=0))
            uncertified, certified = curve.recall[cuts[:, 0]].mean(axis=0)
            refused = np.mean(cuts[:, :2, 1] == 0, axis=0)
            kind = "documents" if design in ("micro", "groups") else design
            outcome = [100 * (uncertified - certified), *np.max(broken, axis=0)[::-1], *refused]
            outcomes[name if name == "patients" else kind].append(outcome)
            print(name, design, np.round(outcome, 3), flush=True)
    rows = []
    for kind, of_pools in outcomes.items():
        lost, certified, uncertified, *refused = np.transpose(of_pools)
        broken = f"{certified.max():.1%} ({uncertified.max():.0%})"
        refusals = [f"{each.max():.0%}" for each in refused]
        rows.append([kind, broken, *refusals, f"{lost.min():.0f} to {lost.max():.0f}"])
    header = ["Sample", "Broken", "Precision refused", "Recall refused", "Points of recall lost"]
    publish(PAGE, "designs", header, rows)


def speed(rng):
    scores = rng.beta(0.3, 2.7, 10**7)
    y = rng.random(len(scores)) < scores
    cases = {
        "F1": {},
        **{name: {"metric": name} for name in ("jaccard", "precision", "recall", "mcc")},
        "balanced_accuracy": {"metric": "balanced_accuracy"},
        "certified precision": {"metric": "recall", "min_precision": 0.6},
        "certified recall": {"metric": "precision", "min_recall": 0.8},
        "certified rate": {"metric": "recall", "max_rate": 0.05},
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
    tables = {table.__name__: table for table in (peer, awkward, designs, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", nargs="*", help="for designs, the folder of data sets")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Both libraries warn when they can promise nothing.
    tables[arguments.table](np.random.default_rng(0), *arguments.data)
