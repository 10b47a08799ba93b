"""Minimisers for objectives that are not convex, and the latent SVM that is built on them.

Examples
--------
>>> from fbeta import optimize
>>> optimize.cccp(lambda w: w**2, abs, lambda w: 1.0 if w > 0 else -1.0, 3.0)
Descent(objective=-0.25, from 6 in 2 steps, converged=True)
"""

from fbeta._learn.margin.descent import Descent, cccp, majorize_minimize
from fbeta._learn.margin.latent import LatentModel, latent_svm

__all__ = ["Descent", "LatentModel", "cccp", "latent_svm", "majorize_minimize"]
