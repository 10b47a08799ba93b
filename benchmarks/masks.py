"""Per-image Dice on real networks' outputs, beside argmax and rankseg; and the cost of a frame."""

import argparse
import tracemalloc
import warnings
from functools import cached_property

import numpy as np
import torch
from harness import fastest, load_dataset, publish
from rankseg import RankSEG
from scipy.special import softmax
from summaries import mean_and_worst, worst_case

import fbeta

# Each network, and its background if that is left out of the mean.
NETWORKS = {"net_camvid_ce": None, "net_camvid_dice": None, "net_tiles": 0, "net_coco": None}
# Every case has all its classes, so the conventions agree, and one row of a table tells all.
ALWAYS_PRESENT = "net_hippocampus"
CONVENTIONS = {
    "`zero_division=1`": {"zero_division": 1},
    "`zero_division=nan`": {"zero_division": np.nan},
    "`ignore_empty=True`": {"zero_division": 0, "ignore_empty": True},
}
# rankseg drops a class whose peak is at most this. Its default is 0.5.
PRUNING = (0, 0.1, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99, 0.997, 0.999)
TUNING_SHARE = 0.4


class Network:
    def __init__(self, folder, name, background):
        data = load_dataset(folder, name)
        self.proba = softmax(data["logits"].astype(np.float32), axis=1)
        self.truth = data["truth"]
        self.groups = data.get("groups", np.arange(len(self.truth)))
        self.sets = {
            "axis": tuple(range(1 - self.truth.ndim, 0)),
            "classes": range(self.proba.shape[1]),
            "ignore_class": background,
        }
        self.argmax = self.proba.argmax(axis=1)

    @cached_property
    def pruned(self):
        return [self.by_rankseg(cut) for cut in PRUNING]

    def by_rankseg(self, cut):
        solver = RankSEG(pruning_prob=cut, safe_screening=True)
        return solver.predict(torch.from_numpy(self.proba)).numpy()

    def by_case(self, predicted, convention, cases=slice(None)):
        """Each case's mean over its classes, in percent; NaN if all are left out."""
        truth = self.truth[cases]
        scores = fbeta.set_scores(truth, predicted, ignore_index=255, **self.sets, **convention)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return 100 * np.nanmean(scores.reshape(len(truth), -1), axis=1)

    def tuning_cases(self, seed):
        groups = np.random.default_rng(seed).permutation(np.unique(self.groups))
        return np.isin(self.groups, groups[: round(TUNING_SHARE * len(groups))])

    def tuned(self, convention, splits):
        """For each split, the held-out scores of argmax, of tuned rankseg and of our rule."""
        argmax = self.by_case(self.argmax, convention)
        rankseg = np.array([self.by_case(each, convention) for each in self.pruned])
        for seed in range(splits):
            tuning = self.tuning_cases(seed)
            rule = fbeta.tune(
                self.truth[tuning],
                self.proba[tuning],
                class_axis=1,
                ignore_index=255,
                **self.sets,
                **convention,
            )
            ours = self.by_case(rule.predict(self.proba[~tuning]), convention, ~tuning)
            best_cut = np.nanmean(rankseg[:, tuning], axis=1).argmax()
            yield [np.nanmean(each) for each in (argmax[~tuning], rankseg[best_cut, ~tuning], ours)]

    def decided(self, **keywords):
        return fbeta.decide(self.proba, class_axis=1, **self.sets, **keywords).labels

    def untuned(self, convention):
        """The scores of argmax, of rankseg, and of three calls of `decide`."""
        told = {"zero_division": convention["zero_division"]}
        predictions = [
            self.argmax,
            self.by_rankseg(0.5),
            self.decided(),
            self.decided(**told),
            self.decided(presence="independent", **told),
        ]
        return [np.nanmean(self.by_case(each, convention)) for each in predictions]


def rows_of(folder, measure):
    """A row for each convention. `measure` gives the scores of argmax, rankseg, and then ours."""
    networks = [Network(folder, name, background) for name, background in NETWORKS.items()]
    for title, convention in CONVENTIONS.items():
        scores = np.array([measure(network, convention) for network in networks])
        against_rankseg = worst_case(scores[:, 2] - scores[:, 1], list(NETWORKS))
        yield [title, *mean_and_worst(scores), against_rankseg]
    argmax, *others = measure(Network(folder, ALWAYS_PRESENT, 0), {"zero_division": 1})
    gains = [f"{score - argmax:+z.1f}" for score in others]
    yield [f"any, on {ALWAYS_PRESENT}", f"{argmax:.1f}", *gains, ""]


def unlabelled(arguments):
    ours = ["Plain `decide`", "Given `zero_division`", 'And `presence="independent"`']
    header = ["Convention", "Argmax", "rankseg", *ours, "Plain against rankseg, at worst"]
    rows = rows_of(arguments.data, Network.untuned)
    publish("masks.md", "unlabelled", header, rows)


def labelled(arguments):
    def measure(network, convention):
        return np.mean(list(network.tuned(convention, arguments.splits)), axis=0)

    header = ["Convention", "Argmax", "rankseg, tuned", "`tune`", "Against rankseg, at worst"]
    publish("masks.md", "labelled", header, rows_of(arguments.data, measure))


def street_frame(folder):
    """19 classes at 1024 × 2048: one frame's 11, enlarged, and 8 faint ones from another."""
    logits = torch.tensor(load_dataset(folder, "net_camvid_ce")["logits"][[0, 100]]).float()
    logits = torch.cat([logits[0], logits[1, :8] - 6])[None]
    return torch.nn.functional.interpolate(logits, (1024, 2048), mode="bilinear").softmax(dim=1)


def cost(arguments):
    frame = street_frame(arguments.data)
    proba = frame.numpy()
    rankseg = RankSEG(safe_screening=True)
    rows = []
    for threads in (1, 2):
        torch.set_num_threads(threads)

        def ours(threads=threads):
            keywords = {"axis": (-2, -1), "class_axis": 1, "zero_division": 1}
            return fbeta.decide(proba, threads=threads, **keywords)

        our_time, their_time = fastest(ours, lambda: rankseg.predict(frame), repeats=2)
        tracemalloc.start()
        ours()
        memory = tracemalloc.get_traced_memory()[1] / proba.nbytes
        tracemalloc.stop()
        rows.append([threads, f"{our_time / their_time:.2f}", f"{memory:.2f}"])
    header = ["Threads", "Time, over rankseg's", "Peak extra memory, over the input's"]
    publish("masks.md", "cost", header, rows)


if __name__ == "__main__":
    parts = {"unlabelled": unlabelled, "labelled": labelled, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--splits", type=int, default=20)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments)
