"""Triton kernels for tensors on a CUDA device (docs/gpu.md).

Everything here is queued on the current stream of its tensors' device, and only `fetch` waits.
The class kernels mirror `share_among`, `follow_gradient`, `worth_predicting` and
`Summaries.score_if_present` in `fbeta._decide`, and must change with them.
"""

import lazy_loader

from fbeta._core.threads import postponing_forks

# The names in __init__.pyi need torch and Triton, so they are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = postponing_forks()(__getattr__)
