"""Something like a segmentation network's output: its pixels err together."""

import numpy as np
from scipy import ndimage, special


def network(cases, classes, shape, seed=0):
    """Label maps, and float32 probabilities. Class 0 is everywhere; the others are often absent."""
    rng = np.random.default_rng(seed)

    def field():
        noise = rng.normal(size=(cases, classes, *shape))
        smooth = ndimage.gaussian_filter(noise, (0, 0, *[2] * len(shape)), mode="wrap")
        return smooth / smooth.std()

    is_present = rng.random((cases, classes, *[1] * len(shape))) < 0.5
    signal = field() - 3 * ~is_present
    signal[:, 0] = 0.5
    is_absent = ~is_present & (np.arange(classes) > 0).reshape(-1, *[1] * len(shape))
    truth = np.where(is_absent, -np.inf, signal).argmax(axis=1)
    return truth, special.softmax(1.5 * (signal + 0.8 * field()), axis=1).astype(np.float32)
