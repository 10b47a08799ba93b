"""Starting Numba, which takes about a second however small the first kernel is."""

from fbeta._core.jit import kernel


@kernel
def start() -> bool:
    """Do nothing, in compiled code."""
    return True
