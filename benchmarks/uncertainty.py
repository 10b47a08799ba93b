"""Coverage, size, power, bias and speed of the intervals and tests."""

import argparse
import functools
import itertools
from collections import defaultdict

import numpy as np
from harness import fastest, load_dataset, publish
from scipy import special

import fbeta
from fbeta._assess.held_out import tune_with_held_out
from fbeta._assess.interval import limits_of_counts
from fbeta._core.measures import Confusion, FBeta

DRAWS = 10_000
ROWS = 50, 100, 200, 500, 1000, 2000, 5000
PREVALENCES = 0.02, 0.05, 0.1, 0.2, 0.5
SCORES = 0.3, 0.5, 0.7, 0.9
BETAS = 0.5, 1, 2
MISSES = 0.1, 0.5, 0.9  # The share of the errors' cost that false negatives bear.
# Rows, prevalence, F and beta: the corners and the middle of the grid.
SETTINGS = (
    (50, 0.02, 0.3, 1),
    (50, 0.1, 0.5, 2),
    (50, 0.5, 0.9, 0.5),
    (200, 0.05, 0.7, 0.5),
    (200, 0.2, 0.5, 1),
    (1000, 0.02, 0.5, 2),
    (1000, 0.5, 0.7, 1),
    (5000, 0.02, 0.9, 1),
    (5000, 0.1, 0.3, 0.5),
)
PAGE = "uncertainty.md"


def rates(prevalence, score, beta, misses):
    """The recall and the false-positive rate that give this score."""
    errors = (1 + beta**2) * (1 / score - 1)  # Their cost, for each true positive.
    recall = 1 / (1 + misses * errors / beta**2)
    return recall, (1 - misses) * errors * recall * prevalence / (1 - prevalence)


def band_of(positives):
    """Group the `SETTINGS` by the number of positives that they expect."""
    return ("1", "5", "10 to 40", "100 to 500")[np.searchsorted([1, 5, 40], round(positives))]


def coverage(rng):
    """The limits that `interval` gives, for all draws of a cell at once."""
    found = {}
    for n, prevalence, score, beta, misses in itertools.product(
        ROWS, PREVALENCES, SCORES, BETAS, MISSES
    ):
        recall, alarms = rates(prevalence, score, beta, misses)
        if alarms > 1:
            continue
        cells = [prevalence * recall, (1 - prevalence) * alarms, prevalence * (1 - recall), 0]
        tp, fp, fn, _ = rng.multinomial(n, cells, DRAWS).T.astype(float)
        low, high = limits_of_counts(Confusion(tp, fp, fn, negatives=np.inf), FBeta(beta), 0.95)
        band = np.searchsorted([10, 200], n * prevalence, side="right")
        found.setdefault(band, []).append(np.mean((low <= score) & (score <= high)))
    names = "under 10", "10 to 199", "200 or more"
    rows = [
        [names[band], f"{min(values):.1%}", f"{max(values):.1%}"]
        for band, values in sorted(found.items())
    ]
    publish(PAGE, "coverage", ["Positives expected", "Lowest coverage", "Highest"], rows)


def designs(rng):
    """Coverage beyond the binary case, where the truth is the score of a huge sample."""

    def labels(n, prevalence, spread=1.0, size=1):
        ease = np.repeat(rng.normal(0, spread, (n // size, 1)), size, axis=0)
        y = rng.random((n, len(prevalence))) < prevalence
        wrong = special.expit(np.where(y, -1, special.logit(prevalence) - 1) + ease)
        return y, *(y ^ (rng.random(y.shape) < wrong) for _ in range(2))

    def matrix(average, n, prevalence):
        return lambda times: (*labels(n * times, prevalence), {"average": average})

    def grouped(groups, size):
        def draw(times):
            n = groups * size * times
            arrays = (each[:, 0] for each in labels(n, [0.2], size=size))
            return *arrays, {"groups": np.arange(n) // size}

        return draw

    def weighted(times):
        arrays = (each[:, 0] for each in labels(500 * times, [0.2]))
        return *arrays, {"sample_weight": rng.lognormal(size=500 * times)}

    def classes(times):
        y, *guesses = rng.choice(5, (3, 300 * times), p=[0.5, 0.25, 0.15, 0.07, 0.03])
        return y, *(np.where(rng.random(len(y)) < 0.6, y, g) for g in guesses), {"average": "macro"}

    common, rare = np.linspace(0.1, 0.4, 5), np.geomspace(0.005, 0.2, 30)
    cases = {
        "Averages over 5 to 30 labels or classes": [
            matrix("macro", 300, common),
            matrix("macro", 300, rare),
            matrix("weighted", 300, rare),
            matrix("micro", 300, rare),
            matrix("samples", 50, common),
            classes,
        ],
        "Log-normal weights": [weighted],
        "10 or 100 groups": [grouped(10, 50), grouped(100, 10)],
    }

    def simulate(draw):
        y, a, _, keywords = draw(2000)
        keywords.pop("groups", None)
        truth, outcomes = fbeta.score(y, a, **keywords, zero_division=0), []
        for seed in range(DRAWS // 10):
            y, a, b, keywords = draw(1)
            found = fbeta.interval(y, a, **keywords, zero_division=0)
            test = fbeta.compare(y, a, b, **keywords, zero_division=0, random_state=seed)
            outcomes.append((found.low <= truth <= found.high, test.p_value < 0.05))
        return np.mean(outcomes, axis=0)

    rows = []
    for name, draws in cases.items():
        covers, rejects = np.transpose([simulate(draw) for draw in draws])
        rows.append([name, f"{covers.min():.1%}", f"{rejects.max():.1%}"])
    publish(PAGE, "designs", ["Data", "Coverage", "False rejections"], rows)


# The eight kinds of row: the truth, the first prediction and the second.
KINDS = np.array(list(itertools.product([False, True], repeat=3)))


def paired_cells(prevalence, first, second):
    """The chance of each kind of row. Half of the time, both models draw on the same luck."""
    cells = []
    for share, a, b in ((1 - prevalence, first[1], second[1]), (prevalence, first[0], second[0])):
        both = (a * b + min(a, b)) / 2
        cells += [share * p for p in (1 - a - b + both, b - both, a - both, both)]
    return np.clip(cells, 0, 1)


def permutation_p(counts, beta, rng):
    """The textbook test: swap the predictions of each row at random, 1,999 times."""
    _, b_false, a_false, both_false, neither, b_true, a_true, both_true = counts
    true, false = a_true + b_true, a_false + b_false
    hits = np.r_[a_true, rng.binomial(true, 0.5, 1999)]
    alarms = np.r_[a_false, rng.binomial(false, 0.5, 1999)]

    def score(tp, fp):
        return FBeta(beta).of_counts(tp + both_true, fp + both_false, neither + true - tp)

    gaps = np.abs(score(hits, alarms) - score(true - hits, false - alarms))
    return np.mean(gaps >= gaps[0] - 1e-12)


def compare(rng):
    @functools.cache
    def ours(counts, beta):
        arrays = np.repeat(KINDS, counts, axis=0).T
        seed = int(rng.integers(1 << 30))
        return fbeta.compare(*arrays, beta=beta, zero_division=0, random_state=seed)

    found = defaultdict(list)
    for at, (n, prevalence, score, beta) in enumerate(SETTINGS):
        sizes = (DRAWS, 2500, 2500) if at < 4 else (2000, 1000, 1000)
        gap = min(0.9 * score, 2 * np.sqrt(score * (1 - score) / (n * prevalence)))
        pairs = (0.5, score, 0.5), (0.3, score, 0.7), (0.5, score - gap, 0.5)
        alike, unlike, worse = (
            rng.multinomial(
                n,
                paired_cells(
                    prevalence, rates(prevalence, score, beta, a), rates(prevalence, f, beta, b)
                ),
                draws,
            )
            for (a, f, b), draws in zip(pairs, sizes, strict=True)
        )
        results = [[ours(tuple(c), beta) for c in draws] for draws in (alike, unlike, worse)]
        rejects = [np.mean([result.p_value < 0.05 for result in each]) for each in results]
        permuted = [
            np.mean([permutation_p(c, beta, rng) < 0.05 for c in draws])
            for draws in (unlike, worse)
        ]
        covers = np.mean([result.low <= gap <= result.high for result in results[2]])
        figures = [max(rejects[:2]), rejects[2], *permuted, covers]
        found[band_of(n * prevalence)].append(figures)
        print(n, prevalence, score, beta, np.round(figures, 3), flush=True)
    rows = []
    for band, of_settings in found.items():
        size, power, their_size, their_power, covers = np.transpose(of_settings)
        sizes = f"{size.max():.1%} ({their_size.max():.1%})"
        powers = f"{power.mean():.0%} ({their_power.mean():.0%})"
        rows.append([band, sizes, powers, f"{covers.min():.1%}"])
    header = ["Positives expected", "False rejections", "Mean power", "Coverage"]
    publish(PAGE, "compare", header, rows)


def bias(rng):
    """Scores are unit normals, shifted for positives, so any threshold's true score is known."""
    bands = defaultdict(list)
    for n, prevalence, score, beta in SETTINGS:

        def true_score(threshold, shift, prevalence=prevalence, beta=beta):
            tp = prevalence * special.ndtr(shift - threshold)
            fp = (1 - prevalence) * special.ndtr(-threshold)
            return FBeta(beta).of_counts(tp, fp, prevalence - tp)

        shifts = np.linspace(0, 6, 601)
        best = true_score(np.linspace(-4, 8, 601)[:, None], shifts).max(axis=0)
        shift, errors = shifts[np.searchsorted(best, score)], []
        for seed in range(DRAWS if n <= 200 else DRAWS // 10):
            y = rng.random(n) < prevalence
            scores = rng.normal(size=n) + shift * y
            # This is `evaluate(...).held_out["empirical"]`, without the other approaches.
            rule, found, _ = tune_with_held_out(y, scores, beta=beta, random_state=seed)
            if found is not None:
                truth = true_score(rule.threshold, shift)
                covered = found.score.low <= truth <= found.score.high
                errors.append((rule.tuning_score - truth, found.score.estimate - truth, covered))
        figures = np.mean(errors, axis=0)
        bands[band_of(n * prevalence)].append(figures)
        print(n, prevalence, score, beta, figures.round(4), flush=True)
    rows = []
    for band, of_settings in bands.items():
        *biases, covers = np.transpose(of_settings)
        rows.append(
            [band, *(f"{max(each, key=abs):+.3f}" for each in biases), f"{covers.min():.1%}"]
        )
    publish(PAGE, "bias", ["Positives expected", "Tuning bias", "Held-out bias", "Coverage"], rows)


POOLS = {
    "flights, weak": ("pool_flights", "weak"),
    "flights, strong": ("pool_flights", "strong"),
    "Reuters": ("pool_reuters", "p"),
    "Bibtex": ("pool_bibtex", "p"),
}
MEASURES = {
    "Recall": {"metric": "recall"},
    "Precision": {"metric": "precision"},
    "F1": {},
    "F2": {"beta": 2},
    "MCC": {"metric": "mcc"},
}


def draw_strata(rng, strata, sizes):
    """So many rows from each stratum, and the number of rows that each stands for."""
    pairs = list(zip(strata, sizes, strict=True))
    rows = np.concatenate([rng.choice(stratum, size, replace=False) for stratum, size in pairs])
    return rows, np.repeat([len(stratum) / size for stratum, size in pairs], sizes)


def sampling_designs(y, scores, selected):
    """For each design, its strata and the rows to draw from each."""
    sides = np.flatnonzero(selected), np.flatnonzero(~selected)
    classes = np.flatnonzero(y), np.flatnonzero(~y)
    order = np.argsort(scores, kind="stable")
    mass = np.cumsum(np.sqrt(scores[order], dtype=float))
    bands = np.split(order, np.searchsorted(mass, np.linspace(0, mass[-1], 21)[1:-1]))
    return {
        "audit": (sides, [250, 250]),
        "250 of each class": (classes, [250, 250]),
        "1% of negatives": (classes, [len(classes[0]), len(classes[1]) // 100]),
        "by score": (bands, [25] * 20),
    }


def weights(rng, folder):
    """Weighted samples of real pools, whose true scores are those of all their rows."""
    coverages = defaultdict(list)
    widths = defaultdict(list)
    for name, (file, column) in POOLS.items():
        pool = load_dataset(folder, file)
        y, scores = pool["y"], pool[column]
        selected = fbeta.tune(y, scores).predict(scores)
        rival = fbeta.tune(y, scores, beta=2).predict(scores)
        truths = [fbeta.score(y, selected, **measure) for measure in MEASURES.values()]
        gap = fbeta.score(y, selected) - fbeta.score(y, rival)
        for design, (strata, sizes) in sampling_designs(y, scores, selected).items():
            covered = []
            for seed in range(DRAWS // 10):
                rows, weight = draw_strata(rng, strata, sizes)
                pair = y[rows], selected[rows]
                keywords = {"sample_weight": weight, "zero_division": 0}
                found = [fbeta.interval(*pair, **each, **keywords) for each in MEASURES.values()]
                found.append(fbeta.compare(*pair, rival[rows], **keywords, random_state=seed))
                limits = np.array([(each.low, each.high) for each in found]).T
                covered.append((limits[0] <= [*truths, gap]) & ([*truths, gap] <= limits[1]))
                widths[design].append(limits[1] - limits[0])
            coverages[design].append(np.mean(covered, axis=0))
            print(name, design, coverages[design][-1], flush=True)
    table = []
    for design, shares in coverages.items():
        recall, precision, *_ = np.mean(widths[design], axis=0)
        table.append([design, f"{np.min(shares):.1%}", f"{precision:.2f}", f"{recall:.2f}"])
    publish(PAGE, "weights", ["Sample", "Coverage", "Precision's width", "Recall's width"], table)


def speed(rng):
    scores = rng.beta(0.3, 2.7, 10**7)
    y, predicted = rng.random(10**7) < scores, scores >= 0.3
    rows = []
    for dtype in (bool, np.int64):
        pair = y.astype(dtype), predicted.astype(dtype)
        plain, with_limits = fastest(
            *(functools.partial(call, *pair) for call in (fbeta.score, fbeta.interval))
        )
        times = f"{1000 * plain:.1f} ms", f"{1000 * with_limits:.1f} ms"
        rows.append([np.dtype(dtype).name, *times, f"{with_limits / plain:.2f}"])
    publish(PAGE, "speed", ["Labels", "`score`", "`interval`", "Ratio"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (coverage, designs, compare, bias, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=[*tables, "weights"])
    parser.add_argument("--data", help="the folder of data sets, which only weights needs")
    arguments = parser.parse_args()
    tables["weights"] = functools.partial(weights, folder=arguments.data)
    tables[arguments.table](np.random.default_rng(0))
