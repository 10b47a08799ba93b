"""Table cells that sum up several data sets, and keep the worst of them in sight."""

import numpy as np


def gain_cell(gains):
    """The mean gain, with the least in brackets."""
    return f"{np.mean(gains):+z.1f} ({np.min(gains):+z.1f})"


def mean_and_worst(scores):
    """From scores by case and rival: the first rival's mean, then each other's gain over it."""
    scores = np.asarray(scores)
    gains = (scores[:, 1:] - scores[:, :1]).T
    return [f"{scores[:, 0].mean():.1f}", *map(gain_cell, gains)]


def worst_case(gains, names):
    """The least gain, and the data set that it is on."""
    at = np.argmin(gains)
    return f"{gains[at]:+z.1f} on {names[at]}"
