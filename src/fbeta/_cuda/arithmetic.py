"""Small functions for kernels.

A float literal beside a tensor takes the tensor's precision in ``+ - * /``. Anywhere else Triton
rounds it to float32, so it goes through `double` unless float32 holds it exactly.
"""

import triton
import triton.language as tl

INFINITY = tl.constexpr(float("inf"))
# The tiles that a pass has on their way from memory, so that it computes while they travel.
STAGES = tl.constexpr(3)
# In float64, a logit beyond it stands for exactly 0 or 1.
_LARGEST_LOGIT = tl.constexpr(1024.0)


@triton.jit
def double(value: tl.constexpr):
    """A float64 scalar."""
    return tl.full([], value, tl.float64)


@triton.jit
def clipped(values, is_inside, LOGITS: tl.constexpr):
    """As float32 within their range. NaN, and what is not inside, stand for a probability of 0."""
    values = values.to(tl.float32)
    lowest: tl.constexpr = -_LARGEST_LOGIT if LOGITS else 0.0
    highest: tl.constexpr = _LARGEST_LOGIT if LOGITS else 1.0
    return tl.where(is_inside & (values > lowest), tl.minimum(values, highest), lowest)


@triton.jit
def load_values(row, places, stop, LOGITS: tl.constexpr):
    """The `clipped` values at some places of a row."""
    return clipped(tl.load(row + places, places < stop, other=0.0), places < stop, LOGITS)


@triton.jit
def probability(values, LOGITS: tl.constexpr):
    """What `clipped` values stand for, in their own precision."""
    if LOGITS:
        values = 1 / (1 + tl.exp(-values))
    return values


@triton.jit
def log_complement(x):
    """log(1 - x), with all its digits even if x is tiny. libdevice's has no interpreter."""
    rounded = 1 - x
    return tl.log(rounded) + ((1 - rounded) - x) / rounded


@triton.jit
def complement_of_exp(x):
    """1 - exp(x) for x up to 0, by Kahan's method."""
    x = tl.maximum(x, -64.0)
    rounded = tl.exp(x)
    return tl.where(rounded < 1, (1 - rounded) * x / tl.log(rounded), -x)
