"""Race the installed peers on time, memory and loss against the exact answer."""

import importlib.util
import multiprocessing
import os
import re
import sys
import timeit
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import DOCS, fastest, publish

import fbeta

SIZES = [10**exponent for exponent in range(1, 8)]
MEMORY_SIZE = 10**7
SECONDS_A_SIZE = 0.3
MOST_TURNS = 9
DRAWS = 200


def rankseg_decide(y, p):
    import rankseg
    import torch

    options = {"pruning_prob": 0.0, "safe_screening": True, "output_mode": "multilabel"}
    return rankseg.rankseg_rma(torch.from_numpy(p)[None, None], **options).numpy().ravel() > 0


def quadratic_decide(y, p):
    """Algorithm 1 of Ye et al. (2012), for F1."""
    order, n = np.argsort(-p), len(p)
    tops = [np.ones(1)]  # The distribution of the positives among the top k.
    for q in p[order]:
        tops.append(np.convolve(tops[-1], [1 - q, q]))
    reciprocals, expected = 1 / np.maximum(np.arange(2 * n + 1), 1), np.zeros(n + 1)
    for k in range(n, 0, -1):
        expected[k] = 2 * (np.arange(k + 1) * tops[k]) @ reciprocals[k : 2 * k + 1]
        q = p[order[k - 1]]
        reciprocals = (1 - q) * reciprocals[:-1] + q * reciprocals[1:]
    return order.argsort() < expected.argmax()


def xcolumns_decide(y, p):
    from xcolumns.block_coordinate import predict_optimizing_macro_f1_score_using_bc as predict

    return predict(p[:, None], k=0, seed=0).ravel() > 0


def numpy_tune(y, p):
    """It checks nothing, and may cut within a tie."""
    order = np.argsort(-p)
    tp = np.cumsum(y[order])
    return p[order[np.argmax(2 * tp / (np.arange(1, len(p) + 1) + tp[-1]))]]


def scikit_learn_tune(y, p):
    from sklearn.metrics import precision_recall_curve

    precision, recall, thresholds = precision_recall_curve(y, p)
    return thresholds[np.argmax((precision * recall / np.maximum(precision + recall, 1e-300))[:-1])]


def rapidstats_tune(y, p):
    from rapidstats.metrics import confusion_matrix_at_thresholds

    table = confusion_matrix_at_thresholds(y, p, metrics=["fbeta"], strategy="cum_sum")
    return table["threshold"][table["value"].fill_nan(0).fill_null(0).arg_max()]


def cutoffs_tune(y, p):
    from optimal_cutoffs import get_optimal_threshold

    return float(get_optimal_threshold(y, p, method="sort_scan", comparison=">=").threshold)


class Runner(NamedTuple):
    verb: str
    name: str
    module: str
    largest: int
    run: Callable


RUNNERS = [
    Runner("decide", "fbeta", "fbeta", 10**7, lambda y, p: fbeta.decide(p, threads=1).selected),
    Runner("decide", "rankseg", "rankseg", 10**7, rankseg_decide),
    Runner("decide", "xcolumns", "xcolumns", 10**4, xcolumns_decide),
    Runner("decide", "quadratic algorithm", "numpy", 10**4, quadratic_decide),
    Runner("tune", "fbeta", "fbeta", 10**7, lambda y, p: fbeta.tune(y, p, threads=1).threshold),
    Runner("tune", "argsort and cumsum", "numpy", 10**7, numpy_tune),
    Runner("tune", "scikit-learn", "sklearn", 10**7, scikit_learn_tune),
    Runner("tune", "rapidstats", "rapidstats", 10**7, rapidstats_tune),
    Runner("tune", "optimal-classification-cutoffs", "optimal_cutoffs", 10**7, cutoffs_tune),
]


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    p = rng.beta(0.3, 2.7, n)
    y = rng.random(n) < p
    y[p.argmax()] = True  # Some peers refuse a set with no positive.
    return y, p


def loss(verb, y, p, answer):
    if verb == "decide":
        return fbeta.decide(p).expected - fbeta.expected_score(p, answer)
    return fbeta.tune(y, p).tuning_score - fbeta.score(y, p >= answer)


def with_peak(call):
    """The result, and the rise in resident memory, which counts what Rust and C++ allocate too."""

    def status(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    return call(), status("VmHWM") - before


def measure_times(index):
    """One runner's time at each size, and its time as a multiple of ours. They take turns."""
    warnings.simplefilter("ignore")
    runner = RUNNERS[index]
    ours = next(each for each in RUNNERS if each.verb == runner.verb)
    for each in (runner, ours):
        each.run(*draw(1000))
    times = {}
    ratios = {}
    for n in (n for n in SIZES if n <= runner.largest):
        y, p = draw(n)
        calls = [partial(each.run, y, p) for each in (runner, ours)]
        calls[1]()
        turns = []
        while np.sum(turns) < SECONDS_A_SIZE and len(turns) < MOST_TURNS:
            # Short calls are repeated, so that each tool has the caches to itself.
            number = 20 if turns and turns[0][0] < 5e-3 else 1
            turns.append([timeit.timeit(call, number=number) / number for call in calls])
        times[n] = np.median([theirs for theirs, _ in turns])
        ratios[n] = np.median([theirs / own for theirs, own in turns])
    return times, ratios


def measure_loss(index):
    """One runner's worst loss on short and on long sets."""
    warnings.simplefilter("ignore")
    runner = RUNNERS[index]
    losses = {True: [], False: []}
    for n in (n for n in SIZES if n <= runner.largest):
        for seed in range(DRAWS if n <= 1000 else 1):
            y, p = draw(n, seed)
            answer = runner.run(y, p)
            losses[n <= 1000].append(loss(runner.verb, y, p, answer))
    return max(losses[True]), max(losses[False])


def measure_memory(index):
    """One runner's peak memory, as a multiple of the scores' size, if it can take that many."""
    warnings.simplefilter("ignore")
    runner = RUNNERS[index]
    if runner.largest < MEMORY_SIZE:
        return None
    # A smaller call loads the code. After one of full size, an allocator would reuse its pages.
    runner.run(*draw(MEMORY_SIZE // 10))
    y, p = draw(MEMORY_SIZE)
    return with_peak(partial(runner.run, y, p))[1] / p.nbytes


def in_a_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def plot(results):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(10, 4.6), sharey=True, layout="constrained")
    titles = {"decide": "Best expected F1", "tune": "Best threshold"}
    for ax, (verb, title) in zip(axes, titles.items(), strict=True):
        for runner, (times, *_) in results.items():
            style = {"color": "black", "linewidth": 2.5} if runner.name == "fbeta" else {}
            if runner.verb == verb:
                ax.loglog(list(times), list(times.values()), "o-", ms=4, label=runner.name, **style)
        ax.set(title=title, xlabel="items")
        ax.grid(alpha=0.3)
        ax.legend(frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.15))
    axes[0].set_ylabel("seconds, one thread")
    figure.savefig(DOCS / "images" / "race.png", dpi=110)


def of_installed(measure):
    installed = [i for i, runner in enumerate(RUNNERS) if importlib.util.find_spec(runner.module)]
    return {RUNNERS[index]: in_a_fresh_process(measure, index) for index in installed}


def two_figures(ratio):
    """Rounded, and with no exponent: 120, not 1.2e+02."""
    return np.format_float_positional(ratio, precision=2, fractional=False, trim="-")


def on_time():
    results = of_installed(measure_times)
    shown = {10: "10", 10**4: "10⁴", 10**7: "10⁷"}
    rows = []
    for runner, (times, ratios) in results.items():
        cells = [two_figures(ratios[n]) if n in ratios else "" for n in shown]
        if runner.name == "fbeta":
            cells = [f"{1e3 * times[n]:.2g} ms" for n in shown]
        rows.append([f"`{runner.verb}`", runner.name, *cells])
    publish("speed.md", "race-time", ["Job", "Tool", *shown.values()], rows)
    plot(results)


def on_loss():
    rows = []
    peaks = of_installed(measure_memory)
    for runner, (short, long) in of_installed(measure_loss).items():
        worst = ["none" if value < 1e-12 else f"{value:.1e}" for value in (short, long)]
        share = "" if peaks[runner] is None else f"{peaks[runner]:.2f}"
        rows.append([f"`{runner.verb}`", runner.name, *worst, share])
    header = ["Job", "Tool", "Loss, up to 1,000 items", "Loss, longer", "Memory at 10⁷"]
    publish("speed.md", "race-loss", header, rows)


def rankseg_classes(p):
    import rankseg
    import torch

    return rankseg.rankseg_rma(torch.from_numpy(p).T[None], pruning_prob=0.0).numpy().ravel()


def xcolumns_classes(p):
    """Its Frank-Wolfe method, on expected counts: its coordinate ascent would take minutes."""
    from xcolumns.frank_wolfe import find_classifier_using_fw, macro_f1_score_on_conf_matrix

    classifier = find_classifier_using_fw(p, p, macro_f1_score_on_conf_matrix, k=1, seed=0)
    return classifier.predict(p, seed=0).argmax(axis=1)


def measure_classes():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    p = rng.dirichlet(2 * 0.5 ** np.arange(10), 10**6)
    truths = [(rng.random((len(p), 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1) for _ in range(20)]
    tools = {"fbeta": lambda p: fbeta.decide(p, class_axis=1, threads=1).labels}
    tools["argmax"] = lambda p: p.argmax(axis=1)
    peers = {"rankseg": rankseg_classes, "xcolumns": xcolumns_classes}
    tools |= {name: run for name, run in peers.items() if importlib.util.find_spec(name)}
    found = {}
    for name, run in tools.items():
        labels = []
        (seconds,) = fastest(
            lambda run=run, labels=labels: labels.append(run(p)), repeats=1 if name in peers else 3
        )
        found[name] = seconds, np.mean([fbeta.score(y, labels[0], average="macro") for y in truths])
    return [
        [name, two_figures(time / found["fbeta"][0]), f"{100 * f1:.3f}"]
        for name, (time, f1) in found.items()
    ]


def classes():
    rows = in_a_fresh_process(measure_classes)
    publish("speed.md", "race-classes", ["Tool", "Time ÷ ours", "Macro-F1, %"], rows)


if __name__ == "__main__":
    limits = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS"]
    os.environ |= dict.fromkeys(limits, "1")
    parts = {"time": on_time, "loss": on_loss, "classes": classes}
    for part in sys.argv[1:] or parts:
        parts[part]()
