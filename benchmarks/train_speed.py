"""One FBetaSVC solve against LinearSVC at the same C, and the memory that a wide fit takes.

python benchmarks/train_speed.py [dense] [text] [large] [memory]
"""

import argparse
import tracemalloc

import numpy as np
from harness import fastest, publish
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from fbeta import FBetaSVC


def gaussians(rows, positive):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((rows, 100)), rng.random(rows) < positive
    X[y] += 0.25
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


CASES = {
    "dense": {
        "Gaussians, 10% positive": lambda: gaussians(50_000, 0.1),
        "Gaussians, 50% positive": lambda: gaussians(50_000, 0.5),
        "correlated features, 10% positive": lambda: correlated(50_000),
    },
    "text": {
        "10% positive": lambda: documents(50_000, 0.1, 0.06),
        "50% positive": lambda: documents(50_000, 0.5, 0.06),
        "2% positive": lambda: documents(50_000, 0.02, 0.1),
        "10% positive, nearly separable": lambda: documents(50_000, 0.1, 0.15),
    },
    "large": {"Gaussians, 10% positive": lambda: gaussians(500_000, 0.1)},
}


def race(name, X, y):
    ours, peer = FBetaSVC(tune_threshold=False), LinearSVC(random_state=0)
    repeats = 3 if len(y) < 100_000 else 2
    times = fastest(lambda: ours.fit(X, y), lambda: peer.fit(X, y), repeats=repeats)
    return [name, ours.n_iter_, *(f"{time:.2f} s" for time in times), f"{times[0] / times[1]:.2f}"]


def memory():
    X, y = documents(50_000, 0.1, 0.06, vocabulary=10**6, flatness=100_000)
    tracemalloc.start()
    FBetaSVC().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    data = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return [f"{len(np.unique(X.indices)):,}", f"{data / 1e6:.0f} MB", f"{peak / 1e6:.0f} MB"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*CASES, "memory"])
    for table in parser.parse_args().tables:
        if table == "memory":
            publish("train.md", table, ["Features in use", "Data", "Peak beyond it"], [memory()])
        else:
            rows = [race(name, *make()) for name, make in CASES[table].items()]
            publish("train.md", table, ["Data", "Planes", "FBetaSVC", "LinearSVC", "Ratio"], rows)


if __name__ == "__main__":
    main()
