"""The calls that people make, in cuts, and the smallest of them against NumPy.

Words on the command line choose the rows whose names hold one of them. These are only printed.
"""

import sys
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import cuts, draw_scores, in_figures, publish
from scipy import special

import fbeta

N = 10**7
decide = partial(fbeta.decide, zero_division=0, threads=1)
tune = partial(fbeta.tune, zero_division=0, threads=1)


def in_ten_batches(y, p):
    tally = fbeta.Tally()
    for batch in zip(np.split(y, 10), np.split(p, 10), strict=True):
        tally.update(*batch)
    return tally.tune()


def draw_masks():
    """Discs of any size in float32, as a network in half precision gives them. Half are absent."""
    rng = np.random.default_rng(0)
    distance = np.hypot(*np.ogrid[-256:256, -256:256])
    radii = rng.uniform(-200, 200, (38, 1, 1))
    logits = np.clip((radii - distance) / 2, -11, 8) + rng.normal(size=(38, 512, 512))
    return special.expit(logits.astype(np.float16).astype(np.float32))


def draw_classes(rows, classes):
    """Probabilities of exclusive classes of unequal sizes, and labels that are drawn from them."""
    rng = np.random.default_rng(0)
    logits = 1.5 * rng.normal(size=(rows, classes)) - np.log(np.arange(1, classes + 1))
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return labels, special.softmax(logits, axis=1)


def one_set():
    y, p = draw_scores(N)
    whole = y.astype(np.int64)
    narrow = p.astype(np.float32)
    weights = np.random.default_rng(1).uniform(0.5, 2, N)
    predicted = (p >= 0.2).astype(np.int64)
    yield "`decide`, one set", partial(decide, p), p
    yield "`decide`, one float32 set", partial(decide, narrow), narrow
    yield "`tune`, one set", partial(tune, y, p), p
    yield "`tune`, one float32 set", partial(tune, y, narrow), narrow
    yield "`tune`, int64 labels", partial(tune, whole, p), p
    yield "`tune`, weights", partial(tune, y, p, sample_weight=weights), p
    yield "`tune`, MCC", partial(fbeta.tune, y, p, metric="mcc", threads=1), p
    yield "`Tally`, ten batches", partial(in_ten_batches, y, p), p
    yield "`score`, int64", partial(fbeta.score, whole, predicted), p
    yield "`calibrate`", partial(fbeta.calibrate, y, p), p
    yield "`evaluate`", partial(fbeta.evaluate, y, p), p


def many_sets():
    y, p = draw_scores(N)
    shuffled = np.random.default_rng(1).integers(0, 10**5, N)
    ordered = np.sort(shuffled)
    rows = y.reshape(-1, 100), p.reshape(-1, 100)
    masks = draw_masks()
    yield "`decide`, 10⁵ keys, shuffled", partial(decide, p, by=shuffled), p
    yield "`decide`, 10⁵ keys, sorted", partial(decide, p, by=ordered), p
    yield "`tune`, 10⁵ keys, shuffled", partial(tune, y, p, by=shuffled), p
    yield "`tune`, 10⁵ keys, sorted", partial(tune, y, p, by=ordered), p
    yield "samples `tune`, 10⁵ × 100", partial(tune, *rows, average="samples"), p
    yield "`decide`, sets of 10", partial(decide, p.reshape(-1, 10), axis=1), p
    yield "`decide`, 38 float32 masks of 512 × 512", partial(decide, masks, axis=(1, 2)), masks


def many_labels():
    y, p = draw_scores(N)
    macro = partial(tune, y.reshape(-1, 1000), p.reshape(-1, 1000), average="macro")
    name = "macro `tune`, 10⁴ × 1,000"
    yield "macro `decide`, 10⁵ × 100", partial(decide, p.reshape(-1, 100), average="macro"), p
    yield f'{name}, `method="auto"`', partial(macro, method="auto"), p
    yield f"{name}, `min_recall=0.9`, certified", partial(macro, min_recall=0.9), p
    yield f"{name}, `min_recall=0.9`, plain", partial(macro, min_recall=0.9, confidence=None), p


def exclusive_classes():
    y, p = draw_classes(10**6, 10)
    options = {"class_axis": 1, "average": "macro"}
    yield "exclusive classes, 10⁶ × 10: `decide`", partial(decide, p, **options), p
    yield "exclusive classes, 10⁶ × 10: `tune`", partial(tune, y, p, **options), p


def large_calls(words):
    rows = []
    for group in (one_set, many_sets, many_labels, exclusive_classes):
        for name, call, scores in group():
            if not words or any(word in name for word in words):
                # Quick calls are the noisiest, and can afford the most runs.
                call()
                repeats = 21 if timeit.timeit(call, number=1) < 0.1 else 5
                rows.append([name, in_figures(cuts(call, scores, repeats, warm=False))])
                print(*rows[-1], file=sys.stderr)
    if not words:
        publish("speed.md", "work", ["Work", "Cuts"], rows)


def best_by_numpy(y, p):
    """The shortest script that tunes: an argsort and a cumulative sum. It ignores ties."""
    y, p = np.asarray(y), np.asarray(p)
    order = np.argsort(-p)
    hits = np.cumsum(y[order])
    f1 = 2 * hits / (hits[-1] + np.arange(1, len(p) + 1))
    return p[order[np.argmax(f1)]]


def small_calls(words):
    rows = []
    cases = [("100 items", 100, np.asarray), ("1,000 items in pandas", 1000, pd.Series)]
    for name, size, container in cases:
        if words and not any(word in name for word in words):
            continue
        y, p = map(container, draw_scores(size))
        calls = partial(fbeta.tune, y, p), partial(best_by_numpy, y, p)
        # Such a loop ends up compiled, so the first second of it is left out.
        while timeit.timeit(calls[0], number=5000) > 5:
            pass
        times = [[timeit.timeit(call, number=200) / 200 for call in calls] for _ in range(21)]
        ours, numpy = np.transpose(times)
        rows.append([name, f"{1e6 * np.median(ours):.0f}", f"{np.median(ours / numpy):.1f}"])
        print(*rows[-1], file=sys.stderr)
    if not words:
        publish("speed.md", "small", ["`tune`", "Microseconds", "÷ NumPy"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    large_calls(sys.argv[1:])
    small_calls(sys.argv[1:])
