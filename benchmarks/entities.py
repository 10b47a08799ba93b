"""Whole entities: held-out gains over argmax, floors, and speed against seqeval."""

import argparse
import tracemalloc
from functools import cache, partial
from itertools import pairwise

import numpy as np
from harness import fastest, load_dataset, publish
from seqeval.metrics import f1_score

import fbeta

SETS = {"ner_conll": "CoNLL-2003", "ner_wnut": "WNUT-17"}
FOLDS = 5
DEALS = 3
BIASES = np.arange(-6, 4.5, 0.5).tolist()
DRAWS = 50


class Corpus:
    """Padded tags and logits. Tag 0 is "O", the odd ones are B, and the even ones I."""

    def __init__(self, folder, name):
        data = load_dataset(folder, name)
        self.names = data["names"].tolist()
        self.blocks = data["block"]
        self.is_word = np.arange(data["lengths"].max()) < data["lengths"][:, None]
        self.tags = np.full(self.is_word.shape, -100)
        self.tags[self.is_word] = data["tags"]
        self.logits = np.zeros((*self.is_word.shape, len(self.names)), np.float32)
        self.logits[self.is_word] = data["logits"]
        self.viterbi = cache(self._viterbi)

    def score(self, predicted, rows=slice(None), **measure):
        keywords = {"classes": self.names, "ignore_index": -100}
        return fbeta.score(self.tags[rows], predicted[rows], **keywords, **measure)

    def tuned(self, train, **keywords):
        keywords |= {"classes": self.names, "ignore_index": -100, "logits": True}
        rule = fbeta.tune(self.tags[train], self.logits[train], **keywords)
        return rule.predict(self.logits, where=self.is_word)

    def tuned_for_tokens(self, train, beta):
        keywords = {"average": "micro", "ignore_class": 0, "ignore_index": -100, "logits": True}
        rule = fbeta.tune(
            self.tags[train], self.logits[train], class_axis=-1, beta=beta, **keywords
        )
        return rule.predict(self.logits)

    def _viterbi(self, biases):
        """The likeliest valid sequences, once each type's bias is added to its tags' logits."""
        tags = np.arange(len(self.names))
        is_inside = (tags > 0) & (tags % 2 == 0)
        forbidden = is_inside & ((tags[:, None] + 1) // 2 != tags // 2)
        penalty = np.where(forbidden, -np.inf, 0)
        shift = np.append(0, np.repeat(biases, 2))
        best = self.logits[:, 0] + shift + penalty[0]
        steps = []
        for at in range(1, self.is_word.shape[1]):
            rows = np.flatnonzero(self.is_word[:, at])
            paths = best[rows, :, None] + penalty
            steps.append((at, rows, paths.argmax(axis=1)))
            best[rows] = paths.max(axis=1) + self.logits[rows, at] + shift

        predicted = np.zeros(self.is_word.shape, np.int8)
        current = best.argmax(axis=1)
        for at, rows, previous in reversed(steps):
            predicted[rows, at] = current[rows]
            current[rows] = previous[np.arange(len(rows)), current[rows]]
        predicted[:, 0] = current
        return predicted

    def tuned_viterbi(self, train, beta):
        """Set each type's bias in turn to the best on the training rows, until none moves."""
        value = cache(lambda biases: self.score(self.viterbi(biases), train, beta=beta))
        biases, last = (0.0,) * (len(self.names) // 2), None
        while biases != last:
            last = biases
            for at in range(len(biases)):
                tried = [(*biases[:at], bias, *biases[at + 1 :]) for bias in BIASES]
                biases = max(biases, *tried, key=value)
        return self.viterbi(biases)

    def cross_predicted(self, fit, seed):
        folds = np.random.default_rng(seed).permutation(self.blocks.max() + 1)[self.blocks] % FOLDS
        return sum(fit(folds != fold) * (folds == fold)[:, None] for fold in range(FOLDS))


def quality(folder):
    columns = {}
    for name, title in SETS.items():
        corpus = Corpus(folder, name)
        for beta in 1, 2:
            keywords = {"classes": corpus.names, "logits": True, "where": corpus.is_word}
            decided = fbeta.decide(corpus.logits, beta=beta, **keywords).selected.argmax(axis=-1)
            untuned = [corpus.logits.argmax(axis=-1), corpus.viterbi((0.0,) * 4), decided]
            fits = [corpus.tuned_for_tokens, corpus.tuned_viterbi, corpus.tuned]
            scores = []
            for seed in range(DEALS):
                tuned = [corpus.cross_predicted(partial(fit, beta=beta), seed) for fit in fits]
                scores.append([corpus.score(each, beta=beta) for each in untuned + tuned])
            means = 100 * np.mean(scores, axis=0)
            gains = [f"{gain:+.2f}" for gain in means[1:] - means[0]]
            columns[f"{title}, F{beta}"] = [f"{means[0]:.2f}", *gains]

    rivals = ["Argmax", "Viterbi", "`decide`", "`tune`, for tokens"]
    rivals += ["Viterbi, with a tuned bias for each type", "`tune`"]
    publish("entities.md", "quality", ["", *columns], zip(rivals, *columns.values(), strict=True))


def floors(folder):
    """Tune on sentences drawn from a corpus, and see whether the floor holds on all of it."""
    rows = []
    rng = np.random.default_rng(0)
    cases = [("ner_conll", "recall", 0.88), ("ner_conll", "precision", 0.95)]
    cases += [("ner_wnut", "recall", 0.4), ("ner_wnut", "precision", 0.65)]
    for name, metric, floor in cases:
        corpus = Corpus(folder, name)
        # The measure pulls against the floor, so that the floor decides the cut.
        keywords = {f"min_{metric}": floor, "beta": 0.1 if metric == "recall" else 10}
        found = []
        for _ in range(DRAWS):
            try:
                predicted = corpus.tuned(rng.integers(len(corpus.tags), size=1000), **keywords)
            except ValueError:
                continue
            found.append(corpus.score(predicted, metric=metric))
        broken = np.count_nonzero(np.less(found, floor))
        rows.append(
            [SETS[name], f"{metric} {floor}", DRAWS - len(found), broken, f"{np.mean(found):.3f}"]
        )
    publish(
        "entities.md", "floors", ["Set", "Floor", "Refused", "Broken", "Mean on the corpus"], rows
    )


def calls_on(data, words):
    """The calls to time, on a corpus that is repeated up to so many words."""
    names = data["names"].tolist()
    edges = np.resize(data["lengths"], words).cumsum()
    edges = [0, *edges[edges <= words].tolist()]
    tags = np.resize(data["tags"], words)
    logits = np.resize(data["logits"], (words, len(names))).astype(np.float32)

    def in_sentences(values):
        return [values[start:stop] for start, stop in pairwise(edges)]

    truth, predicted = (
        in_sentences(data["names"][each].tolist()) for each in (tags, logits.argmax(axis=1))
    )
    logits = in_sentences(logits)
    tune = partial(fbeta.tune, truth, logits, classes=names, logits=True)
    return {
        "seqeval's `f1_score`": partial(f1_score, truth, predicted),
        "`score`": partial(fbeta.score, truth, predicted),
        "`tune`": tune,
        "`predict`": partial(tune().predict, logits),
        "`decide`": partial(fbeta.decide, logits, classes=names, logits=True),
    }


def peak_memory(call):
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def speed(folder):
    data = load_dataset(folder, "ner_conll")
    small, large = calls_on(data, 10**5), calls_on(data, 10**6)
    times = np.reshape(fastest(*small.values(), *large.values(), repeats=2), (2, -1))
    rows = []
    for name, short, long in list(zip(large, *times, strict=True))[1:]:
        memory = peak_memory(large[name]) / peak_memory(small[name])
        rows.append([name, f"{times[1, 0] / long:.1f}", f"{long / short:.1f}", f"{memory:.1f}"])
    header = ["Call", "Times as fast as seqeval scores", "Time, ×10 words", "Memory, ×10 words"]
    publish("entities.md", "speed", header, rows)


if __name__ == "__main__":
    parts = {"quality": quality, "floors": floors, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else parts:
        parts[part](arguments.data)
