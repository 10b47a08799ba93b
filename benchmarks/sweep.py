"""`decide` and `tune` in cuts, at every size of set and number of labels, beside their peers."""

import importlib.util
import os
import warnings
from functools import partial

os.environ["OMP_NUM_THREADS"] = "1"  # Before torch reads it.

import numpy as np
from harness import DOCS, cuts, draw_scores, in_figures

import fbeta

ITEMS = 10**7
# Peers get only the first sets, with this many items in all, and their time is scaled up.
PEERS_ITEMS = 10**6
SIZES = [step * 10**power for power in range(1, 7) for step in (1, 2, 5)] + [ITEMS]
LABELS = [size for size in SIZES if size <= 10**4]


def decide(_, p):
    return fbeta.decide(p, axis=1, zero_division=0, threads=1)


def tune(y, p):
    return fbeta.tune(y, p, average="macro", threads=1)


def rankseg_decide(_, p):
    import rankseg
    import torch

    options = {"pruning_prob": 0.0, "safe_screening": True, "output_mode": "multilabel"}
    return rankseg.rankseg_rma(torch.from_numpy(p)[:, None], **options)


def numpy_tune(y, p):
    """All columns at once. It checks nothing, and may cut within a tie."""
    order = np.argsort(-p.T)
    tp = np.take_along_axis(y.T, order, axis=1).cumsum(axis=1)
    return np.argmax(tp / (np.arange(1, len(p) + 1) + tp[:, -1:]), axis=1)


def scikit_learn_tune(y, p):
    from sklearn.metrics import precision_recall_curve

    curves = map(precision_recall_curve, y.T, p.T)
    return [np.argmax(a * b / np.maximum(a + b, 1e-300)) for a, b, _ in curves]


def by_rows(array, size, items=ITEMS):
    return array.reshape(-1, size)[: max(items // size, 1)]


def by_columns(array, labels, items=ITEMS):
    return array.reshape(-1, labels)[:, : max(labels * items // ITEMS, 1)]


def sweep(ours, peers, arrange, steps):
    """Each tool's cuts at each step, by the tool's name and the scores' type."""
    y, doubles = draw_scores(ITEMS)
    curves = {}
    for p in (doubles, doubles.astype(np.float32)):
        calls = [partial(ours, arrange(y, step), arrange(p, step)) for step in steps]
        curves["fbeta", p.dtype.name] = [cuts(call, p, repeats=3) for call in calls]
        for name, peer in peers.items():
            curve = curves[name, p.dtype.name] = []
            peer(arrange(y, steps[0], 1000), arrange(p, steps[0], 1000))
            for step in steps:
                some = [np.ascontiguousarray(arrange(each, step, PEERS_ITEMS)) for each in (y, p)]
                taken = cuts(partial(peer, *some), p, repeats=1, warm=False)
                curve.append(taken * ITEMS / some[0].size)
    return curves


def report(heading, steps, curves):
    print(heading, *steps)
    for (tool, dtype), curve in curves.items():
        print(tool, dtype, *map(in_figures, curve))


def plot(panels):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
    colours = {"fbeta": "black", "rankseg": "C3", "NumPy": "C0", "scikit-learn": "C1"}
    for ax, (title, label, steps, curves) in zip(axes, panels, strict=True):
        for (tool, dtype), curve in curves.items():
            line = {"float64": "o-", "float32": "o--"}[dtype]
            name = tool if dtype == "float64" else None
            ax.loglog(steps, curve, line, ms=3, color=colours[tool], label=name)
        ax.set(title=title, xlabel=label)
        ax.grid(alpha=0.3)
        ax.legend(
            frameon=False, ncols=3, loc="lower left", title="dashed: float32", alignment="left"
        )
    axes[0].set(ylabel="time for 10⁷ scores, in cuts (one thread)", ylim=(1, None))
    axes[0].yaxis.set_major_formatter("{x:,.0f}")
    figure.savefig(DOCS / "images" / "sweep.png", dpi=110)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    deciders = {"rankseg": rankseg_decide} if importlib.util.find_spec("rankseg") else {}
    sets = sweep(decide, deciders, by_rows, SIZES)
    report("`decide`, by items a set", SIZES, sets)
    tuners = {"NumPy": numpy_tune, "scikit-learn": scikit_learn_tune}
    labels = sweep(tune, tuners, by_columns, LABELS)
    report("Macro `tune`, by labels", LABELS, labels)
    plot(
        [
            ("Best expected F1 of each set", "items a set", SIZES, sets),
            ("Best threshold for each label", "labels", LABELS, labels),
        ]
    )
