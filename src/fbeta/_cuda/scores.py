"""What torch's own operators do to scores, in float32 as on the host."""

import torch
from torch import Tensor


def extremes(scores: Tensor) -> list[Tensor]:
    """The lowest and the highest. They are NaN if any score is."""
    return [each.float() for each in scores.aminmax()]


def softmax(logits: Tensor) -> Tensor:
    """Probabilities by set, class and item."""
    return logits.softmax(dim=1, dtype=torch.float32)


def scaled_log_odds(
    scores: Tensor, slope: float, shifts: Tensor, edge: float, *, logits: bool
) -> Tensor:
    """In a new tensor. Probabilities are first held `edge` away from 0 and 1."""
    log_odds = scores.to(torch.float32, copy=True)
    if not logits:
        log_odds.logit_(edge)
    return log_odds.mul_(slope).add_(shifts)


def scaled_classes(p: Tensor, slope: float, shifts: Tensor, edge: float) -> Tensor:
    """Probabilities by set, class and item. A shift of -inf rules a class out of its set."""
    logs = p.to(torch.float32, copy=True).clamp_(edge, 1).log_()
    return logs.mul_(slope).add_(shifts[..., None]).softmax(dim=1)
