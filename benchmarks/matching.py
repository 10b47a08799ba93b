"""`at_most_one` beside a threshold and greedy pairing: quality on real records, and speed."""

import argparse
import timeit
import tracemalloc
from functools import partial
from itertools import product

import numpy as np
from harness import fastest, load_dataset, publish

import fbeta

DATA_SETS = ("abt_buy", "amazon_google", "dblp_acm")
SCORERS = ("cosine", "tfidf")
FOLDS = 5
SEEDS = range(3)
CANDIDATES = 10  # For each left record of the simulated pairs.


class Problem:
    """The candidate pairs of two tables, and how many true pairs each left record has."""

    def __init__(self, data, scorer):
        self.left, self.right, self.y = data["left"], data["right"], data["match"]
        self.scores = data[scorer].astype(float)
        self.true = np.bincount(data["true_pairs"][:, 0], minlength=data["shape"][0])

    def keys(self, rows=slice(None)):
        return self.left[rows], self.right[rows]

    def missed(self, records):
        return self.true[records].sum() - self.y[records[self.left]].sum()

    def threshold(self, train):
        rows = train[self.left]
        rule = fbeta.tune(self.y[rows], self.scores[rows], missed_positives=self.missed(train))
        return rule.predict(self.scores)

    def together(self, method, train):
        """The held-out records' pairs are rivals all along, but have no labels."""
        labels = np.where(train[self.left], self.y, -1)
        settings = {"method": method, "ignore_index": -1, "missed_positives": self.missed(train)}
        rule = fbeta.tune(labels, self.scores, at_most_one=self.keys(), **settings)
        return rule.predict(self.scores, at_most_one=self.keys()) == 1

    def apart(self, method, train):
        """Tuning sees only the training records' pairs, and predicting only the others."""
        rows = train[self.left]
        settings = {"method": method, "missed_positives": self.missed(train)}
        rule = fbeta.tune(self.y[rows], self.scores[rows], at_most_one=self.keys(rows), **settings)
        selected = np.zeros(len(rows), bool)
        selected[~rows] = rule.predict(self.scores[~rows], at_most_one=self.keys(~rows))
        return selected

    def decided(self, has_keys, train):
        rows = train[self.left]
        proba = fbeta.calibrate(self.y[rows], self.scores[rows]).predict(self.scores)
        return fbeta.decide(proba, at_most_one=self.keys() if has_keys else None).selected

    def held_out(self, select, seed):
        folds = np.random.default_rng(seed).permutation(len(self.true)) % FOLDS
        by_fold = [select(folds != fold) & (folds[self.left] == fold) for fold in range(FOLDS)]
        selected = np.any(by_fold, axis=0)
        return 200 * (selected & self.y).sum() / (selected.sum() + self.true.sum())


RIVALS = {
    "One threshold": lambda problem, train: problem.threshold(train),
    "Greedy pairing": lambda problem, train: problem.together("empirical", train),
    "`tune` with keys": lambda problem, train: problem.together(None, train),
    "Greedy pairing, separate batch": lambda problem, train: problem.apart("empirical", train),
    "`tune` with keys, separate batch": lambda problem, train: problem.apart(None, train),
    "`decide`": lambda problem, train: problem.decided(False, train),
    "`decide` with keys": lambda problem, train: problem.decided(True, train),
}


def quality(folder):
    found = {name: [] for name in RIVALS}
    for data_set, scorer in product(DATA_SETS, SCORERS):
        problem = Problem(load_dataset(folder, f"match_{data_set}"), scorer)
        for name, rival in RIVALS.items():
            select = partial(rival, problem)
            found[name].append(np.mean([problem.held_out(select, seed) for seed in SEEDS]))
    for name, f1 in found.items():
        gains = np.subtract(f1, found["Greedy pairing"])
        spread = f"{gains.min():+.1f} to {gains.max():+.1f}" if gains.any() else ""
        yield [name, f"{np.mean(f1):.1f}", spread, f"{f1[0]:.1f}"]


def draw_pairs(count):
    """Distinct pairs in random order. Four in five left records have their partner among them."""
    rng = np.random.default_rng(0)
    records = count // CANDIDATES
    left = np.repeat(np.arange(records), CANDIDATES)
    steps = rng.integers(1, records // CANDIDATES, (records, CANDIDATES))
    steps[rng.random(records) < 0.8, 0] = 0
    distances = steps.cumsum(axis=1).ravel()
    right = rng.permutation(records)[(left + distances) % records]
    y = distances == 0
    scores = 2.5 * y + rng.normal(size=count)
    order = rng.permutation(count)
    return y[order], scores[order], (left[order], right[order])


def greedy_pass(scores, keys):
    left, right = (each.tolist() for each in keys)
    taken_left, taken_right, selected = set(), set(), []
    for pair in np.argsort(-scores).tolist():
        if left[pair] not in taken_left and right[pair] not in taken_right:
            taken_left.add(left[pair])
            taken_right.add(right[pair])
            selected.append(pair)
    return selected


def cost(call, repeats):
    """The least time of a call, and its peak memory."""
    tracemalloc.start()
    seconds = min(timeit.repeat(call, number=1, repeat=repeats))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak


def speed():
    y, scores, numbers = draw_pairs(10**6)
    texts = tuple(np.strings.add("id-", each.astype(str)).astype(object) for each in numbers)
    for name, keys in {"integers": numbers, "text": texts}.items():
        greedy = partial(greedy_pass, scores, keys)
        tune = partial(fbeta.tune, y, scores, at_most_one=keys)
        predict = partial(tune().predict, scores, at_most_one=keys)
        one_pass, *times = fastest(greedy, tune, predict, repeats=2)
        yield [name, *(f"{time / one_pass:.2f}" for time in times)]


def scaling():
    y, scores, keys = draw_pairs(10**5)
    rule = fbeta.tune(y, scores, at_most_one=keys)
    costs = {}
    for power, repeats in {5: 10, 6: 3, 7: 1}.items():
        y, scores, keys = draw_pairs(10**power)
        tune = partial(fbeta.tune, y, scores, at_most_one=keys)
        predict = partial(rule.predict, scores, at_most_one=keys)
        costs[power] = np.array([*cost(tune, repeats), *cost(predict, repeats)])
    for name, power in {"10⁵ to 10⁶": 6, "10⁶ to 10⁷": 7}.items():
        yield [name, *(f"{ratio:.1f}" for ratio in costs[power] / costs[power - 1])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", help="measure quality, and not speed, on this folder: docs/measurements/data.md"
    )
    if folder := parser.parse_args().data:
        header = ["Method", "Mean F1", "Gain over greedy pairing", "F1 on Abt-Buy, by cosine"]
        publish("matching.md", "quality", header, quality(folder))
    else:
        publish("matching.md", "speed", ["Keys", "`tune`", "`predict`"], speed())
        publish(
            "matching.md",
            "scaling",
            ["Pairs", "`tune`, time", "memory", "`predict`, time", "memory"],
            scaling(),
        )
