"""Where to cut each query's ranking: `evaluate`'s pick and its rivals, against a fixed k."""

import argparse
from typing import NamedTuple

import numpy as np
from harness import fastest, load_dataset, publish

import fbeta

FOLDS = 5
CRANFIELD_SHUFFLES = 4
SAMPLED_SETS = 300
RIVALS = ["k with hindsight", "Threshold", "`decide`", '`"expected"`', "`evaluate`"]


class Run(NamedTuple):
    """Scored items, whose queries are numbered from 0, and each query's number of positives."""

    truth: np.ndarray
    scores: np.ndarray
    by: np.ndarray
    positives: np.ndarray
    logits: bool = False

    @classmethod
    def of_rows(cls, truth, scores, positives, logits=False):
        by = np.repeat(np.arange(len(truth)), truth.shape[1])
        return cls(truth.ravel() > 0, scores.ravel().astype(float), by, positives, logits)

    def take(self, queries):
        """Some queries, which must be in rising order. Their items then run from the best."""
        rows = np.lexsort((-self.scores, self.by))
        rows = rows[np.isin(self.by[rows], queries)]
        by = np.searchsorted(queries, self.by[rows])
        return Run(self.truth[rows], self.scores[rows], by, self.positives[queries], self.logits)

    def sampled(self):
        return self.take(
            np.sort(np.random.default_rng(0).permutation(np.unique(self.by))[:SAMPLED_SETS])
        )

    def measure(self, beta):
        missed = self.positives - np.bincount(self.by, self.truth)
        return {"by": self.by, "missed_positives": missed, "beta": beta, "zero_division": 0}

    def by_query(self, selected, beta):
        return 100 * fbeta.set_scores(self.truth, selected, **self.measure(beta))

    def by_k(self, beta):
        """Each query's score, with a row for each k from 1 to 30."""
        ranks = np.arange(len(self.by)) - np.searchsorted(self.by, self.by)
        return np.array([self.by_query(ranks < k, beta) for k in range(1, 31)])


def selections(old, new, beta):
    """What each rival selects from the new queries, after learning from the old."""
    keywords = old.measure(beta) | {"logits": old.logits}
    proba = fbeta.calibrate(old.truth, old.scores, logits=old.logits).predict(new.scores)
    yield fbeta.tune(old.truth, old.scores, **keywords).predict(new.scores)
    yield fbeta.decide(proba, by=new.by, beta=beta, zero_division=0).selected
    learnt = fbeta.tune(old.truth, old.scores, method="expected", **keywords)
    yield learnt.predict(new.scores, by=new.by)
    yield fbeta.evaluate(old.truth, old.scores, **keywords).rule.predict(new.scores, by=new.by)


def held_out(run, beta, shuffles):
    """Each query's mean score over the shuffles, with a row for a fixed k and for each rival."""
    count = len(run.positives)
    by_k = run.take(np.arange(count)).by_k(beta)
    total = np.zeros((1 + len(RIVALS), count))
    for seed in range(shuffles):
        folds = np.random.default_rng(seed).permutation(count) % FOLDS
        for fold in range(FOLDS):
            train = np.flatnonzero(folds != fold)
            test = np.flatnonzero(folds == fold)
            new = run.take(test)
            fixed = by_k[[by_k[:, train].mean(axis=1).argmax(), by_k.mean(axis=1).argmax()]]
            rivals = [new.by_query(each, beta) for each in selections(run.take(train), new, beta)]
            total[:, test] += np.vstack([fixed[:, test], *rivals])
    return total / shuffles


def cells(scores):
    """The fixed k's score and each gain on it. The last has its standard error over the queries."""
    fixed, *rivals = scores
    gains = np.array(rivals) - fixed
    *others, pick = (f"{gain:+.1f}" for gain in gains.mean(axis=1))
    error = gains[-1].std(ddof=1) / len(fixed) ** 0.5
    return [f"{fixed.mean():.1f}", *others, f"{pick} ± {error:.1f}"]


def cranfield_rows(folder):
    data = load_dataset(folder, "search_cranfield")
    found = []
    for scorer, name in ("minilm", "MiniLM"), ("bm25", "BM25"):
        arrays = data[f"{scorer}_relevant"], data[f"{scorer}_score"], data["n_relevant"]
        run = Run.of_rows(*arrays, logits=scorer == "bm25")
        for beta in 1, 2:
            found.append(held_out(run, beta, CRANFIELD_SHUFFLES))
            yield [f"{name}, F{beta}", *cells(found[-1])]
    yield ["Mean", *cells(np.mean(found, axis=0))]


def other_runs(folder):
    for name in "abt_buy", "amazon_google":
        data = load_dataset(folder, f"match_{name}")
        positives = np.bincount(data["true_pairs"][:, 0], minlength=data["shape"][0])
        run = Run(data["match"], data["cosine"].astype(float), data["left"], positives)
        yield f"`match_{name}`", run
    for name, tags in ("bibtex", 159), ("reuters", 90):
        data = load_dataset(folder, f"pool_{name}")
        truth = data["y"].reshape(-1, tags)
        run = Run.of_rows(truth, data["p"].reshape(-1, tags), truth.sum(axis=1))
        yield f"`pool_{name}`", run
    data = load_dataset(folder, "net_detections")
    positives = data["truth_counts"].sum(axis=1)
    run = Run(data["hit"] > 0, data["score"].astype(float), data["image"], positives)
    yield "`net_detections`", run


def speed_rows(queries=10_000, depth=100):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-4, 1.5, (queries, depth))
    truth = rng.logistic(size=log_odds.shape) < log_odds
    levels = {"Calibrated": 0, "A level for each query": rng.normal(0, 2, (queries, 1))}
    for name, level in levels.items():
        run = Run.of_rows(truth, log_odds + level, truth.sum(axis=1))
        yield [name, *speed_cells(run)]


def speed_cells(run):
    keywords = {"by": run.by, "logits": True, "zero_division": 1}
    rule = fbeta.tune(run.truth, run.scores, method="expected", **keywords)
    baseline, *times = fastest(
        lambda: fbeta.decide(run.scores, **keywords),
        lambda: fbeta.tune(run.truth, run.scores, method="expected", **keywords),
        lambda: rule.predict(run.scores, by=run.by),
        repeats=2,
    )
    return [f"{time / baseline:.1f}" for time in times]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    folder = parser.parse_args().data
    publish("queries.md", "cranfield", ["", "Fixed k", *RIVALS], cranfield_rows(folder))
    others = ([name, *cells(held_out(run.sampled(), 1, 1))] for name, run in other_runs(folder))
    publish("queries.md", "others", ["", "Fixed k", *RIVALS], others)
    publish("queries.md", "speed", ["Scores", "`tune`", "`predict`"], speed_rows())
