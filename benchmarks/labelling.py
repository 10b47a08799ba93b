"""Designed labels against uniform ones: a tuned cut's loss, intervals, floors, and the time."""

import argparse
from collections import defaultdict
from functools import cache, partial
from itertools import product

import numpy as np
from harness import draw_scores, fastest, load_dataset, publish
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

import fbeta
from fbeta._core.messages import quietly

PAGE = "labelling.md"
SIZES = (200, 1000)
FLOOR_SIZES = (200, 1000, 3000)
MEASURES = ("fbeta", "precision", "recall")
MOST_PIXELS = 400_000


def main_pools(folder):
    flights = load_dataset(folder, "pool_flights")
    for model in ("weak", "strong"):
        yield f"Flights, {model}", flights["y"], flights[model]
    for name in ("reuters", "bibtex"):
        data = load_dataset(folder, f"pool_{name}")
        yield name.title(), data["y"], data["p"]


def further_pools(folder):
    """Pools of other sizes and prevalences, none of which had a part in choosing the constants."""
    rng = np.random.default_rng(0)
    bibtex = load_dataset(folder, "pool_bibtex")
    kept = ~bibtex["y"].astype(bool) | (rng.random(len(bibtex["y"])) < 0.1)
    yield "Bibtex, thinned", bibtex["y"][kept], bibtex["p"][kept]

    for name, channel in (("net_hippocampus", 1), ("net_camvid_ce", 8), ("net_camvid_dice", 0)):
        data = load_dataset(folder, name)
        pixels = rng.choice(np.flatnonzero(data["truth"] != 255), MOST_PIXELS, replace=False)
        place = np.unravel_index(pixels, data["truth"].shape)
        logits = np.moveaxis(data["logits"], 1, -1)[place].astype(float)
        proba = softmax(logits, axis=1)[:, channel]
        yield f"`{name}`, class {channel}", data["truth"][place] == channel, proba

    for name, classes in (("abalone19", [1]), ("wine_quality_white", [5, 6])):
        data = load_dataset(folder, name)
        y = np.isin(data["y"], classes)
        model = LogisticRegression(class_weight="balanced")
        folds = KFold(5, shuffle=True, random_state=0)
        proba = cross_val_predict(
            model, scale(data["X"].astype(float)), y, cv=folds, method="predict_proba"
        )
        yield f"`{name}`", y, proba[:, 1]


class Pool:
    """Scores whose labels are all known, and the samples that are drawn from them."""

    def __init__(self, y, scores, draws):
        self.y = y.astype(bool)
        self.scores = scores.astype(float)
        self.draws = draws
        self.best = fbeta.tune(self.y, self.scores)
        self.designed = cache(partial(self.designed_on, self.scores))

    def designed_on(self, scores, size, threshold=None):
        """Each draw's rows and weights."""
        draw = partial(fbeta.sample_to_label, scores, size, threshold=threshold)
        samples = (draw(random_state=seed) for seed in range(self.draws))
        return [(sample.rows, sample.weights) for sample in samples]

    def uniform(self, size):
        rng = np.random.default_rng(size)
        return [(rng.choice(len(self.y), size, replace=False), None) for _ in range(self.draws)]

    def truths(self):
        """The labels, and the same with a fifth of the positives moved to the lower half."""
        rng = np.random.default_rng(0)
        moved = rng.choice(np.flatnonzero(self.y), self.y.sum() // 5, replace=False)
        low = np.flatnonzero(~self.y & (self.scores <= np.median(self.scores)))
        hidden = self.y.copy()
        hidden[moved] = False
        hidden[rng.choice(low, len(moved), replace=False)] = True
        return self.y, hidden

    def loss(self, samples, scores, method=None):
        """The mean points of F1 by which the tuned cuts fall short of the best, on all the rows."""
        achieved = []
        for rows, weights in samples:
            # A uniform sample of very few positives may seem to point the wrong way.
            keywords = {"sample_weight": weights, "method": method, "lower_is_positive": False}
            rule = fbeta.tune(self.y[rows], scores[rows], **keywords)
            achieved.append(fbeta.score(self.y, scores >= rule.threshold))
        return 100 * (self.best.tuning_score - np.mean(achieved))

    def losses(self):
        found = {}
        for size in SIZES:
            for name, samples in (("uniform", self.uniform), ("designed", self.designed)):
                drawn = samples(size)
                found[f"{size:,} {name}"] = self.loss(drawn, self.scores)
                found[f'{size:,} {name}, `"auto"`'] = self.loss(drawn, self.scores, "auto")
        found["900 uniform"] = self.loss(self.uniform(900), self.scores)
        log_odds = logit(self.scores.clip(1e-15, 1 - 1e-15))
        distorted = {"odds × 20": expit(log_odds + np.log(20)), "margins": 0.3 * log_odds + 4}
        for name, scores in distorted.items():
            found[f"300 designed, {name}"] = self.loss(self.designed_on(scores, 300), scores)
        return found


def intervals_of(y, selected, samples, metric):
    """The coverage of the pool's own figure, and the mean width."""
    truth = fbeta.score(y, selected, metric=metric)
    found = [
        fbeta.interval(y[rows], selected[rows], metric=metric, sample_weight=weights)
        for rows, weights in samples
    ]
    low, high = np.array([(each.low, each.high) for each in found]).T
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)


def floor_outcomes(y, scores, samples, metric, floor):
    """The shares of the draws in which the floor is refused, and in which it is broken."""
    refused = broken = 0
    for rows, weights in samples:
        keywords = {"sample_weight": weights, f"min_{metric}": floor}
        try:
            rule = fbeta.tune(y[rows], scores[rows], **keywords)
        except ValueError:
            refused += 1
        else:
            broken += fbeta.score(y, scores >= rule.threshold, metric=metric) < floor
    return refused / len(samples), broken / len(samples)


def publish_losses(pools):
    losses = [pool.losses() for pool in pools.values()]
    rows = []
    for labels in losses[0]:
        points = [each[labels] for each in losses]
        rows.append([labels, f"{np.mean(points):.2f}", f"{max(points):.2f}"])
    publish(PAGE, "loss", ["Labels", "Mean loss", "Worst pool"], rows)


def publish_further(pools):
    rows = []
    for name, pool in pools.items():
        samples = [draw(size) for size in SIZES for draw in (pool.uniform, pool.designed)]
        losses = [f"{pool.loss(each, pool.scores):.1f}" for each in samples]
        rows.append([name, f"{pool.y.mean():.2%}", *losses])
    labels = [f"{size:,} {name}" for size in SIZES for name in ("uniform", "designed")]
    publish(PAGE, "further", ["Pool", "Positives", *labels], rows)


def publish_intervals(pools):
    coverages = defaultdict(list)
    f1_widths = defaultdict(list)
    for pool in pools.values():
        cut = pool.best.threshold
        selected = pool.scores >= cut
        for y, size in product(pool.truths(), SIZES):
            _, uniform_width = intervals_of(y, selected, pool.uniform(size), "fbeta")
            designs = {"tuning": pool.designed(size), "an audit": pool.designed(size, cut)}
            for design, samples in designs.items():
                found = [intervals_of(y, selected, samples, metric) for metric in MEASURES]
                covered, widths = zip(*found, strict=True)
                labels = f"{size:,} for {design}"
                coverages[labels] += covered
                if y is pool.y:
                    f1_widths[labels].append((widths[0], widths[0] / uniform_width))
    rows = []
    for labels, of_pools in f1_widths.items():
        widths, ratios = np.transpose(of_pools)
        relative = f"{ratios.mean():.2f} ({ratios.max():.2f})"
        rows.append([labels, f"{min(coverages[labels]):.1%}", f"{widths.mean():.2f}", relative])
    header = ["Labels", "Lowest coverage", "F1's width", "Relative to uniform"]
    publish(PAGE, "intervals", header, rows)


def publish_floors(pools):
    refusals = defaultdict(list)
    breaks = defaultdict(list)
    for pool in pools.values():
        selected = pool.scores >= pool.best.threshold
        for y, size in product(pool.truths(), FLOOR_SIZES):
            precision = fbeta.score(y, selected, metric="precision")
            for metric, floor in (("precision", 0.8 * precision), ("recall", 0.7)):
                refused, broken = floor_outcomes(y, pool.scores, pool.designed(size), metric, floor)
                refusals[size, metric, y is not pool.y].append(refused)
                breaks[size].append(broken)
    rows = []
    for size in FLOOR_SIZES:
        cases = product(("precision", "recall"), (False, True))
        shares = [refusals[size, metric, is_hidden] for metric, is_hidden in cases]
        cells = [f"{np.mean(each):.0%} ({max(each):.0%})" for each in shares]
        rows.append([f"{size:,}", *cells, f"{max(breaks[size]):.1%}"])
    header = [
        "Precision refused",
        "With hidden positives",
        "Recall refused",
        "With hidden positives",
    ]
    publish(PAGE, "floors", ["Labels", *header, "Broken, at most"], rows)


def publish_speed():
    _, p = draw_scores(10**7)
    kinds = {"float64": p, "float32": p.astype(np.float32), "101 distinct values": p.round(2)}
    kinds["already sorted"] = np.sort(p)
    rows = []
    for kind, scores in kinds.items():
        calls = [partial(fbeta.sample_to_label, scores, size) for size in SIZES]
        *ours, sorting = fastest(*calls, partial(np.argsort, scores), repeats=3)
        rows.append([kind, *(f"{each / sorting:.2f}" for each in ours)])
    publish(PAGE, "speed", ["10⁷ scores", *(f"{size:,} labels" for size in SIZES)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with the pools; without it, the time is measured")
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    if options.data is None:
        publish_speed()
        return
    pools, further = (
        {name: Pool(y, scores, options.draws) for name, y, scores in source(options.data)}
        for source in (main_pools, further_pools)
    )
    with quietly():  # Uniform samples often have no positives.
        publish_losses(pools)
        publish_further(further)
        publish_intervals(pools)
        publish_floors(pools)


if __name__ == "__main__":
    main()
