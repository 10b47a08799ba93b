"""Awkward scores in cuts, growth with the size and the threads, and memory."""

import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from calls import draw_classes
from harness import cuts, draw_scores, fastest, in_figures, publish
from scipy import sparse, special

import fbeta

N = 10**7
decide = partial(fbeta.decide, zero_division=0, threads=1)
tune = partial(fbeta.tune, zero_division=0, threads=1)


def distributions():
    y, p = draw_scores(N)
    order = np.argsort(p)
    noise = np.random.default_rng(1).random(N)
    shapes = {
        "constant": lambda: (y, np.full(N, 0.1), {}),
        "nearly constant": lambda: (y, 0.1 + 1e-9 * noise, {}),
        "two decimals": lambda: (y, p.round(2), {}),
        "sorted": lambda: (y[order], p[order], {}),
        "unrelated to the labels": lambda: (noise < 0.1, p, {}),
        "very rare positives (10 expected)": lambda: (noise < 1e-5 * p, 1e-5 * p, {}),
        "rare and nearly constant": lambda: (noise < 1e-6, 1e-7 + 1e-13 * p, {}),
        "raw scores, one of them 10³⁰⁰": lambda: (
            y,
            np.append(1e300, special.logit(p[1:])),
            {"logits": True},
        ),
        "float32": lambda: (y, p.astype(np.float32), {}),
    }
    rows = []
    for name, make in shapes.items():
        labels, scores, options = make()
        calls = partial(decide, scores, **options), partial(tune, labels, scores)
        rows.append([name, *(in_figures(cuts(call, scores, repeats=3)) for call in calls)])
    publish("speed.md", "distributions", ["One set of 10⁷ scores", "`decide`", "`tune`"], rows)


def extra_memory(call):
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def control(p):
    """What a second thread gives a plain read of the array, on this machine at this moment."""
    with ThreadPoolExecutor(2) as pool:
        one, two = fastest(p.max, lambda: list(pool.map(np.max, np.split(p, 2))), repeats=9)
    return one / two


def growth():
    y, p = draw_scores(10 * N)

    def of_labels(n, **options):
        return tune(y[:n].reshape(10**4, -1), p[:n].reshape(10**4, -1), average="macro", **options)

    def of_sets(size, n, **options):
        return decide(p[:n].reshape(-1, size), axis=1, **options)

    calls = {
        "`decide`, one set": lambda n, **options: decide(p[:n], **options),
        "`tune`, one set": lambda n, **options: tune(y[:n], p[:n], **options),
        "`decide`, sets of 100": partial(of_sets, 100),
        "`decide`, sets of 10⁴": partial(of_sets, 10**4),
        "macro `tune`, 10⁴ rows": of_labels,
    }
    rows = []
    for name, call in calls.items():
        times = [
            fastest(partial(call, n), partial(call, n, threads=2), repeats=repeats)
            for n, repeats in ((N, 7), (10 * N, 2))
        ]
        small, large = (working_memory(partial(call, n)) for n in (N, 10 * N))
        speedups = [f"{one / two:.2f}" for one, two in times]
        tenfold = [f"{times[1][0] / times[0][0]:.1f}", f"{large / small:.1f}"]
        rows.append([name, *speedups, *tenfold, f"{large / p.nbytes:.1%}"])
    controls = [f"{control(p[:n]):.2f}" for n in (N, 10 * N)]
    rows.append(["control: `np.max` of two halves", *controls, "", "", ""])
    header = ["Work", "Two threads at 10⁷", "at 10⁸", "Time, 10⁸ ÷ 10⁷", "Memory, 10⁸ ÷ 10⁷"]
    publish("speed.md", "growth", [*header, "Memory at 10⁸"], rows)


def working_memory(call):
    result, peak = extra_memory(call)
    return peak - sum(getattr(value, "nbytes", 0) for value in vars(result).values())


def steps():
    """Time and memory from one size to another: ten times as much, or just across a limit."""
    macro = {"class_axis": 1, "average": "macro"}

    def decide_classes(rows, classes):
        return partial(decide, draw_classes(rows, classes)[1], **macro)

    def tune_classes(rows, classes):
        return partial(tune, *draw_classes(rows, classes), classes=np.arange(classes), **macro)

    def identical_rows(rows, classes):
        shares = 1 / np.arange(1, classes + 1)
        return partial(decide, np.tile(shares / shares.sum(), (rows, 1)), **macro)

    def keys(rows, count):
        shuffled = np.random.default_rng(1).integers(0, count, rows)
        return partial(decide, draw_scores(rows)[1], by=shuffled)

    def evaluate(rows):
        return partial(fbeta.evaluate, *draw_scores(rows))

    pairs = [
        ("`decide`, rows × keys", keys, (N, 10**4), (N, 10**5)),
        ("`decide`, rows × keys", keys, (10**6, 10**4), (N, 10**5)),
        ("`evaluate`, rows", evaluate, (10**5,), (10**6,)),
        ("`tune`, rows × classes", tune_classes, (10**5, 10), (10**6, 10)),
        ("`tune`, rows × classes", tune_classes, (10**4, 100), (10**4, 1000)),
        ("`decide`, rows × classes", decide_classes, (10**5, 10), (10**6, 10)),
        ("`decide`, rows × classes", decide_classes, (10**5, 10), (10**5, 100)),
        ("`decide`, rows × classes", decide_classes, (10**4, 100), (10**4, 1000)),
        ("`decide`, identical rows × classes", identical_rows, (10**4, 30), (10**4, 300)),
        ("`decide`, identical rows × classes", identical_rows, (546, 3), (5460, 3)),
        ("`decide`, identical rows × classes", identical_rows, (5461, 3), (5462, 3)),
        ("`decide`, rows × classes", decide_classes, (5461, 3), (5462, 3)),
    ]
    rows = []
    for name, make, *sizes in pairs:
        calls = [make(*size) for size in sizes]
        times = fastest(*calls, repeats=3)
        peaks = [extra_memory(call)[1] for call in calls]
        shown = [" × ".join(f"{length:,}" for length in size) for size in sizes]
        rows.append([name, *shown, *(f"{then / first:.2g}" for first, then in (times, peaks))])
    publish("speed.md", "steps", ["Work", "From", "To", "Time", "Memory"], rows)


def sparse_memory(size=10**6, entries=20):
    y, p = draw_scores(size * entries)
    width = size // entries
    columns = np.random.default_rng(0).integers(0, width, (size, entries)) + width * np.arange(
        entries
    )
    structure = columns.ravel().astype(np.int32), np.arange(0, len(p) + 1, entries, dtype=np.int32)
    scores = sparse.csr_array((p, *structure), shape=(size, size))
    truth = sparse.csr_array((y, *structure), shape=(size, size), copy=True)
    truth.eliminate_zeros()
    own = scores.data.nbytes + scores.indices.nbytes + scores.indptr.nbytes
    rows = []
    for average in ("samples", "macro", "micro"):
        options = {"average": average, "zero_division": 1}
        decision, decide_peak = extra_memory(partial(decide, scores, **options))
        _, tune_peak = extra_memory(partial(tune, truth, scores, **options))
        _, score_peak = extra_memory(partial(fbeta.score, truth, decision.selected, **options))
        rows.append(
            [average, *(f"{peak / own:.2f}" for peak in (decide_peak, tune_peak, score_peak))]
        )
    publish("speed.md", "sparse", ["Average", "`decide`", "`tune`", "`score`"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "distributions": distributions,
        "growth": growth,
        "steps": steps,
        "sparse": sparse_memory,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
