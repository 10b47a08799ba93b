"""What torch's own operators do: they lay tensors out for the kernels, and rescale scores.

Kernels read contiguous rows. A tensor in another order is copied once, since every pass would pay
for its strides. Scores are rescaled in float32, as on the host.
"""

import torch
from torch import Tensor

from fbeta._core.sets import Grid


def set_rows(tensor: Tensor, sets: Grid) -> Tensor:
    """Return the tensor with one set a row."""
    return tensor.permute(sets.set_axes + sets.item_axes).contiguous().view(sets.count, sets.size)


def unrow(rows: Tensor, sets: Grid) -> Tensor:
    """Undo `set_rows`, as a view."""
    return _restore(rows, sets.shape, sets.set_axes + sets.item_axes)


def class_rows(tensor: Tensor, class_axis: int, sets: Grid) -> Tensor:
    """Return the tensor by set, class and item. The `sets` lie over the items' axes."""
    moved = tensor.permute(_class_order(class_axis, sets)).contiguous()
    return moved.view(sets.count, tensor.shape[class_axis], sets.size)


def unrow_classes(rows: Tensor, class_axis: int, sets: Grid) -> Tensor:
    """Undo `class_rows`, as a view."""
    shape = (*sets.shape[:class_axis], rows.shape[1], *sets.shape[class_axis:])
    return _restore(rows, shape, _class_order(class_axis, sets))


def _class_order(class_axis: int, sets: Grid) -> tuple[int, ...]:
    set_axes = [axis + (axis >= class_axis) for axis in sets.set_axes]
    item_axes = [axis + (axis >= class_axis) for axis in sets.item_axes]
    return *set_axes, class_axis, *item_axes


def _restore(rows: Tensor, shape: tuple[int, ...], order: tuple[int, ...]) -> Tensor:
    moved = rows.view([shape[axis] for axis in order])
    return moved.permute([order.index(axis) for axis in range(len(order))])


def extremes(scores: Tensor) -> list[Tensor]:
    """Return the lowest and the highest score. They are NaN if any score is."""
    return [each.float() for each in scores.aminmax()]


def softmax(logits: Tensor) -> Tensor:
    """Return the probabilities of logits that run by set, class and item."""
    return logits.softmax(dim=1, dtype=torch.float32)


def scaled_log_odds(
    scores: Tensor, slope: float, shifts: Tensor, edge: float, *, logits: bool
) -> Tensor:
    """Rescale the log-odds, in a new tensor. Probabilities are first held `edge` from 0 and 1."""
    log_odds = scores.to(torch.float32, copy=True)
    if not logits:
        log_odds.logit_(edge)
    return log_odds.mul_(slope).add_(shifts)


def scaled_classes(p: Tensor, slope: float, shifts: Tensor, edge: float) -> Tensor:
    """Rescale probabilities by set, class and item. A shift of -inf rules a class out."""
    logs = p.to(torch.float32, copy=True).clamp_(edge, 1).log_()
    return logs.mul_(slope).add_(shifts[..., None]).softmax(dim=1)
