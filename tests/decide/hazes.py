"""Masks of which half are empty."""

import numpy as np
from scipy import ndimage, special


def hazy_masks():
    """Every other image has a square. The rest are empty, under a faint haze."""
    truth = np.zeros((6, 24, 30), bool)
    truth[::2, 5:12, 8:17] = True
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=truth.shape), (0, 2, 2))
    return truth, special.expit(7 * truth - 4.5 + 4 * noise)
