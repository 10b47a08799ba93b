"""The time of one solve against LinearSVC's, of C="auto" and of more features; and memory.

python benchmarks/train_speed.py [--data FOLDER] [TABLE ...]
"""

import argparse
import tracemalloc
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
from harness import load_dataset, publish
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from train_bags import ONE_LABEL
from train_quality import BINARY, binary_problem
from train_shared import least_times, timed

from fbeta import FBetaSVC, LatentFBetaSVC


def gaussians(rows, positive, features=100):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((rows, features)), rng.random(rows) < positive
    X[y] += 2.5 / np.sqrt(features)
    return X, y


def correlated(rows):
    return make_classification(rows, 100, n_informative=20, weights=[0.9], random_state=0)


def documents(rows, positive, on_topic, vocabulary=100_000, length=120, flatness=10):
    """Tf-idf of words drawn by Zipf's law. Positives take a share from 300 topic words."""
    rng = np.random.default_rng(0)
    y = rng.random(rows) < positive
    frequencies = 1 / np.arange(flatness, vocabulary + flatness)
    words = rng.choice(vocabulary, (rows, length), p=frequencies / frequencies.sum())
    topical = y[:, None] & (rng.random(words.shape) < on_topic)
    words[topical] = rng.choice(rng.choice(5000, 300, replace=False), topical.sum())
    columns = rng.permutation(vocabulary)[words.ravel()].astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * length
    counts = sparse.csr_array((np.ones(words.size), columns, starts), shape=(rows, vocabulary))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y


SYNTHETIC = {
    "50,000 synthetic rows of 100 dense features": [
        lambda: gaussians(50_000, 0.1),
        lambda: gaussians(50_000, 0.5),
        lambda: correlated(50_000),
    ],
    "50,000 synthetic tf-idf documents": [
        lambda: documents(50_000, 0.1, 0.06),
        lambda: documents(50_000, 0.5, 0.06),
        lambda: documents(50_000, 0.02, 0.1),
        lambda: documents(50_000, 0.1, 0.15),  # Nearly separable.
    ],
}
# From a number of features to data; and the least number.
WIDENING = {
    "5,000 dense rows": (lambda width: gaussians(5000, 0.1, width), 50),
    "10,000 documents of 120 words": (lambda width: documents(10_000, 0.1, 0.06, width), 10**4),
    "2,000 documents that grow in length": (
        lambda width: documents(2000, 0.1, 0.06, width, length=width // 500),
        10**4,
    ),
}
REUTERS_BANDS = [(1000, 9603), (100, 999), (10, 99), (1, 9)]


def race(X, y, repeats):
    """Our time over LinearSVC's."""
    ours = FBetaSVC(tune_threshold=False)
    peer = LinearSVC(random_state=0)
    times = least_times(partial(ours.fit, X, y), partial(peer.fit, X, y), repeats=repeats)
    return times[0] / times[1]


def summary(name, ratios, digits=2):
    return [name, *(f"{each(ratios):.{digits}f}" for each in (np.median, np.max))]


def reuters_training_set(folder):
    data = load_dataset(folder, "reuters_modapte")
    train = data["is_train"] == 1
    return TfidfTransformer().fit_transform(data["X"][train].astype(float)), data["Y"][train] == 1


def solve(folder):
    X, Y = reuters_training_set(folder)
    counts = Y.sum(axis=0)
    for low, high in REUTERS_BANDS:
        labels = Y.T[(low <= counts) & (counts <= high)]
        name = f"Reuters, {low:,} to {counts[counts <= high].max():,} positives"
        yield summary(name, [race(X, y, repeats=3) for y in labels])
    for name, makers in SYNTHETIC.items():
        yield summary(name, [race(*make(), repeats=2) for make in makers])


def features():
    model = FBetaSVC(tune_threshold=False)
    for name, (make, least) in WIDENING.items():
        fits = [partial(model.fit, *make(least * factor)) for factor in (1, 10, 100)]
        times = least_times(*fits, repeats=2)
        yield [name, f"{least:,}", *(f"{seconds:.2f} s" for seconds in times)]


def path_cost(model, X, y):
    """The time of ``C="auto"``, in cold fits at the C that it chooses, for each of its folds."""
    _, searching = timed(model.set_params(C="auto").fit, X, y)
    cold = clone(model).set_params(
        C=model.C_, positive_weight=model.positive_weight_, tune_threshold=False
    )
    _, once = timed(cold.fit, X, y)
    return searching / once / 5


def path_cases(folder):
    for name in BINARY:
        X, y = binary_problem(folder, name)
        for kernel in ("linear", "rbf"):
            yield f"rows, {kernel}", FBetaSVC(kernel=kernel), StandardScaler().fit_transform(X), y
    X, y = binary_problem(folder, "reuters_modapte")
    yield "rows, linear", FBetaSVC(), TfidfTransformer().fit_transform(X), y
    for name in ONE_LABEL:
        data = load_dataset(folder, name)
        bags = [data["X"][data["bag"] == bag] for bag in range(len(data["y"]))]
        for pooling in ("max", "mean"):
            model = LatentFBetaSVC(kernel="rbf", pooling=pooling, standardize=True)
            yield "bags, rbf", model, bags, data["y"]


def path(folder):
    costs = defaultdict(list)
    for kind, *case in path_cases(folder):
        costs[kind].append(path_cost(*case))
    return [summary(kind, each, digits=1) for kind, each in costs.items()]


def memory():
    X, y = documents(50_000, 0.1, 0.06, vocabulary=10**6, flatness=100_000)
    tracemalloc.start()
    FBetaSVC().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()  # Tracing would slow the tables that follow.
    data = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return [f"{len(np.unique(X.indices)):,}", f"{data / 1e6:.0f} MB", f"{peak / 1e6:.0f} MB"]


def load_compiled_code():
    X, y = gaussians(200, 0.3)
    LatentFBetaSVC().fit(X[:, None], y)
    for X, y in (gaussians(5000, 0.1), gaussians(100, 0.1, 1000), documents(500, 0.1, 0.1)):
        FBetaSVC().fit(X, y)


def table(name, folder):
    """The header and the rows."""
    if name == "memory":
        return ["Features in use", "Input", "Peak extra memory"], [memory()]
    if name == "features":
        return ["Data", "Features", "Time", "10 times as many", "100 times"], features()
    if name == "path":
        return ["Model", "Median", "Worst"], path(folder)
    return ["Data", "Median", "Worst"], solve(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["solve", "memory", "features", "path"])
    parser.add_argument("--data", metavar="FOLDER")
    arguments = parser.parse_args()
    if not arguments.data and {"solve", "path"} & set(arguments.tables):
        parser.error("the tables solve and path need --data")
    warnings.simplefilter("ignore")
    load_compiled_code()
    for name in arguments.tables:
        publish("training.md", name, *table(name, arguments.data))


if __name__ == "__main__":
    main()
