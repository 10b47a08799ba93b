"""What the benchmarks share: timing, data sets, and writing a table into the docs."""

import re
import time
import timeit
from pathlib import Path

import numpy as np
from scipy import sparse

from fbeta._core.jit import stop_interpreting

# A loop of calls ends up compiled, and that is what is timed. `command.py` times first answers.
stop_interpreting()

DOCS = Path(__file__).resolve().parent.parent / "docs"
MEASUREMENTS = DOCS / "measurements"


def fastest(*calls, repeats=5):
    """Each call's best time in seconds, warm. They take turns, so that drift hits all alike."""
    best = [np.inf] * len(calls)
    for turn in range(repeats + 1):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            call()
            if turn:
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def cuts(call, scores, repeats=7, warm=True):
    """The call's time as a multiple of ``scores >= 0.2``: the median of runs of each in turn."""
    if warm:
        call()
    ratios = []
    for _ in range(repeats):
        cut = min(timeit.repeat(lambda: scores >= 0.2, number=1, repeat=2))
        ratios.append(timeit.timeit(call, number=1) / cut)
    return float(np.median(ratios))


def in_figures(value):
    return f"{value:.1f}" if value < 10 else f"{value:.0f}"


def draw_scores(n):
    """Boolean labels, and the Beta(0.3, 2.7) scores that they are drawn from."""
    rng = np.random.default_rng(0)
    p = rng.beta(0.3, 2.7, n)
    return rng.random(n) < p, p


def load_dataset(folder, name):
    """The arrays of ``folder/name.npz``, with sparse features put together as ``X``."""
    with np.load(Path(folder) / f"{name}.npz", allow_pickle=False) as file:
        data = dict(file)
    if "X_data" in data:
        parts = data.pop("X_data"), data.pop("X_indices"), data.pop("X_indptr")
        data["X"] = sparse.csr_array(parts, shape=tuple(data.pop("X_shape")))
    return data


def gain_cells(scores):
    """From scores by split and rival, in percent: the first's mean, then each gain over it."""
    scores = 100 * np.array(scores)
    gains = (scores[:, 1:] - scores[:, :1]).T
    cells = [f"{gain.mean():+.1f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.1f}" for gain in gains]
    return [f"{scores[:, 0].mean():.1f}", *cells]


def publish(page, name, header, rows):
    """Print a table, and put it between ``<!-- name -->`` and ``<!-- /name -->`` in a docs page."""
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(table, end="\n\n", flush=True)
    path = MEASUREMENTS / page
    text, found = re.subn(
        f"<!-- {name} -->.*?<!-- /{name} -->",
        lambda _: f"<!-- {name} -->\n{table}\n<!-- /{name} -->",
        path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    if found != 1:
        raise LookupError(f"{path} needs exactly one pair of markers for {name!r}")
    path.write_text(text, encoding="utf-8")
