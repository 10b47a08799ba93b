"""Find a motif that hides at an unknown position, knowing only which sequences hold it.

python examples/motif.py
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fbeta

ALPHABET = "ACGT"
MOTIF = "GATTACAGTC"


class Motif:
    """A weight for each letter at each place in a window, then a bias.

    Under label 1 the latent choice is where the window starts. Under label 0 there is nothing
    to choose, and the score is zero.
    """

    def __init__(self, sequences, width):
        self.windows = sliding_window_view(sequences, width, axis=1)
        self.places = np.arange(width)

    def best(self, w, label):
        if label == 0:
            return np.zeros(len(self.windows)), None
        scores = w[:-1].reshape(-1, len(ALPHABET))[self.places, self.windows].sum(axis=2) + w[-1]
        return scores.max(axis=1), scores.argmax(axis=1)

    def features(self, latent, label, weights):
        counts = np.zeros((len(self.places), len(ALPHABET)))
        if label == 1:
            letters = self.windows[np.arange(len(latent)), latent]
            np.add.at(counts, (self.places, letters), weights[:, None])
        return np.append(counts, label * weights.sum())


def simulate(rng, count, length=40):
    """Random sequences, a fifth of them with the motif, in which one letter in twenty mutates."""
    sequences = rng.integers(len(ALPHABET), size=(count, length))
    y, starts = rng.random(count) < 0.2, rng.integers(length - len(MOTIF) + 1, size=count)
    for row in np.flatnonzero(y):
        kept = np.flatnonzero(rng.random(len(MOTIF)) > 0.05)
        sequences[row, starts[row] + kept] = [ALPHABET.index(MOTIF[place]) for place in kept]
    return sequences, y, starts


def first_guess(model, y):
    """Weights that look for the commonest window of the positives."""
    windows = model.windows[y].reshape(-1, len(model.places))
    distinct, counts = np.unique(windows, axis=0, return_counts=True)
    return np.append(np.eye(len(ALPHABET))[distinct[counts.argmax()]] - 0.5, 0)


def run():
    rng = np.random.default_rng(0)
    sequences, y, _ = simulate(rng, 500)
    model = Motif(sequences, len(MOTIF))
    descent = fbeta.optimize.latent_svm(model, y, first_guess(model, y))
    print(descent)

    sequences, y, starts = simulate(rng, 2000)
    scores, found = Motif(sequences, len(MOTIF)).best(descent.w, 1)
    letters = descent.w[:-1].reshape(-1, len(ALPHABET)).argmax(axis=1)
    motif = "".join(ALPHABET[letter] for letter in letters)
    return motif, fbeta.score(y, scores >= 0), np.mean(found[y] == starts[y])


if __name__ == "__main__":
    motif, score, located = run()
    print(f"motif {motif}; on new sequences, F1 {score:.2f} and {located:.0%} of positions right")
