"""Exact thresholds, exact decisions and direct training for F1, F-beta, Dice and Jaccard.

Examples
--------
>>> import fbeta
>>> fbeta.tune([0, 0, 1, 1], [0.1, 0.2, 0.4, 0.9]).threshold
0.3
>>> fbeta.decide([0.4, 0.4, 0.01]).selected
array([ True,  True, False])
"""

import lazy_loader as _lazy_loader

from fbeta._core.threads import postponing_forks as _postponing_forks
from fbeta._moved import keep_old_pickles_loading as _keep_old_pickles_loading

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first use: scikit-learn alone takes seconds to load.
__getattr__, _, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _postponing_forks()(__getattr__)
# `fbeta.torch` needs an extra, and a star import must not hide the real torch behind it.
__all__.remove("torch")
_keep_old_pickles_loading()


def __dir__() -> list[str]:
    return list(__all__)
