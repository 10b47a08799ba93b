"""``data=``: the columns of a frame, which are read if it is eager and aggregated if it is lazy."""

import lazy_loader

from fbeta._core.threads import postponing_forks

# The names in __init__.pyi need Narwhals, which is slow to load, so they are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = postponing_forks()(__getattr__)
