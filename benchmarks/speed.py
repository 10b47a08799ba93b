"""`decide` and `tune` as multiples of `np.sort`, on one thread and two; and their memory."""

import os
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import fastest, publish
from scipy import sparse

import fbeta

N = 10**7
LONG = ("flat", "masks", "classes")  # The sorts that are too slow to repeat often.
decide = partial(fbeta.decide, zero_division=0, threads=1)
tune = partial(fbeta.tune, threads=1)


def draw(n=N):
    rng = np.random.default_rng(0)
    p = rng.beta(0.3, 2.7, n)
    return (rng.random(n) < p).astype(np.int64), p


def sorts(p, classes):
    masks = p[: 32 * 512 * 512].astype(np.float32)
    return {
        "flat": partial(np.sort, p),
        "rows": partial(np.sort, p.reshape(-1, 100)),
        "masks": partial(np.sort, masks),
        "classes": partial(np.sort, classes, axis=None),
        "one": lambda: [np.sort(row) for row in [p[:100]] * 1000],
    }


def draw_classes():
    return np.random.default_rng(0).dirichlet(2 * 0.5 ** np.arange(10), N // 10)


def sorts_without_avx512():
    """NumPy's AVX-512 sort is far slower than its AVX2 one on some processors, AMD's Zen 4 too."""
    features = "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": features}
    output = subprocess.check_output([sys.executable, __file__, "sorts"], env=environment)
    return map(float, output.split())


def against_sort():
    (y, p), classes = draw(), draw_classes()
    baselines = sorts(p, classes)
    narrow = dict(zip(baselines, sorts_without_avx512(), strict=True))

    def cells(call, baseline="flat"):
        seconds, usual = fastest(call, baselines[baseline], repeats=3 if baseline in LONG else 15)
        return [
            f"{seconds / usual:.3g}",
            f"{seconds / narrow[baseline]:.3g}",
            f"{1e3 * seconds:.0f}",
        ]

    table, truth = p.reshape(-1, 100), y.reshape(-1, 100)
    masks = p[: 32 * 512 * 512].astype(np.float32).reshape(32, 512, 512)
    cases = [
        ("`decide`, 10⁷ items", partial(decide, p), "flat"),
        ("`tune`, 10⁷ items, int64 labels", partial(tune, y, p), "flat"),
        ("`tune`, 10⁷ items, boolean labels", partial(tune, y > 0, p), "flat"),
        (
            "`decide`, 10⁵ rows of 100 (sort by rows)",
            partial(decide, table, average="samples"),
            "rows",
        ),
        (
            "`decide`, one set of 100, 1,000 times",
            lambda: [fbeta.decide(row) for row in [p[:100]] * 1000],
            "one",
        ),
        ("macro `decide`, 10⁵ × 100", partial(decide, table, average="macro"), "flat"),
        ("macro `tune`, 10⁵ × 100", partial(tune, truth, table, average="macro"), "flat"),
        (
            "samples `tune`, 10⁵ × 100",
            partial(tune, truth, table, average="samples", zero_division=0),
            "flat",
        ),
        ("`decide`, 32 float32 masks of 512 × 512", partial(decide, masks, axis=(1, 2)), "masks"),
        ("`decide`, 10⁶ × 10 exclusive classes", partial(decide, classes, class_axis=1), "classes"),
    ]
    header = ["Work", "× sort", "× AVX2 sort", "ms"]
    publish("speed.md", "sort", header, [[name, *cells(*rest)] for name, *rest in cases])

    order, noise = np.argsort(p), np.random.default_rng(1).random(N)
    shapes = {
        "constant": lambda: (y, np.full(N, 0.1), {}),
        "nearly constant": lambda: (y, 0.1 + 1e-9 * noise, {}),
        "two decimals": lambda: (y, p.round(2), {}),
        "sorted": lambda: (y[order], p[order], {}),
        "very rare positives (10 expected)": lambda: (noise < 1e-5 * p, 1e-5 * p, {}),
        "rare and nearly constant": lambda: (noise < 1e-6, 1e-7 + 1e-13 * p, {}),
        "raw scores, one of them 10³⁰⁰": lambda: (
            y,
            np.append(1e300, np.log(p[1:] / (1 - p[1:]))),
            {"logits": True},
        ),
        "float32": lambda: (y, p.astype(np.float32), {}),
    }
    rows = []
    for name, make in shapes.items():
        labels, scores, options = make()
        rows.append(
            [
                name,
                *cells(partial(decide, scores, **options))[:2],
                *cells(partial(tune, labels, scores))[:2],
            ]
        )
    header = ["10⁷ scores", "`decide` × sort", "× AVX2 sort", "`tune` × sort", "× AVX2 sort"]
    publish("speed.md", "distributions", header, rows)


def extra_memory(call):
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


def control(p):
    """What a second thread gives a plain read of the array, on this machine at this moment."""
    with ThreadPoolExecutor(2) as pool:
        one, two = fastest(p.max, lambda: list(pool.map(np.max, np.split(p, 2))), repeats=25)
    return one / two


def growth():
    y, p = draw(10 * N)
    calls = {
        "`decide`": lambda n, **options: decide(p[:n], **options),
        "`tune`": lambda n, **options: tune(y[:n], p[:n], **options),
        "`decide`, rows of 100": lambda n, **options: decide(
            p[:n].reshape(-1, 100), axis=1, **options
        ),
    }
    rows = []
    for name, call in calls.items():
        small = fastest(partial(call, N), partial(call, N, threads=2), repeats=25)
        large = fastest(partial(call, 10 * N), partial(call, 10 * N, threads=2), repeats=7)
        result, peak = extra_memory(partial(call, 10 * N))
        output = sum(getattr(value, "nbytes", 0) for value in vars(result).values())
        speedups = [f"{one / two:.2f}" for one, two in (small, large)]
        rows.append(
            [
                name,
                *speedups,
                f"{large[0] / small[0] / 10:.2f}",
                f"{(peak - output) / p.nbytes:.1%}",
            ]
        )
    rows.append(
        ["control: `np.max` of two halves", *(f"{control(p[:n]):.2f}" for n in (N, 10 * N)), "", ""]
    )
    header = ["Work", "Two threads at 10⁷", "at 10⁸", "Time an item, 10⁸ ÷ 10⁷", "Memory at 10⁸"]
    publish("speed.md", "growth", header, rows)


def sparse_memory(size=10**6, entries=20):
    y, p = draw(size * entries)
    width = size // entries
    columns = np.random.default_rng(0).integers(0, width, (size, entries)) + width * np.arange(
        entries
    )
    structure = columns.ravel().astype(np.int32), np.arange(0, len(p) + 1, entries, dtype=np.int32)
    scores = sparse.csr_array((p, *structure), shape=(size, size))
    truth = sparse.csr_array((y > 0, *structure), shape=(size, size), copy=True)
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
    warnings.filterwarnings("ignore", "y_true has no positives|the scores are all equal")
    parts = {"sort": against_sort, "growth": growth, "sparse": sparse_memory}
    if sys.argv[1:] == ["sorts"]:
        print(*fastest(*sorts(draw()[1], draw_classes()).values()))
    else:
        for part in sys.argv[1:] or parts:
            parts[part]()
