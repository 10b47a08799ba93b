"""`decide` and a tuned rule as PyTorch modules, for the end of a network or a MONAI ``Compose``.

This needs the ``torch`` extra.
"""

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from fbeta._core.messages import require
from fbeta._decide.decide import decide
from fbeta._rule.rule import Rule

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["Apply", "Decide"]


class Decide(torch.nn.Module):
    """`fbeta.decide`, from a tensor of probabilities to one of predictions on the same device.

    Parameters
    ----------
    **keywords
        Those of `decide`. Negative axes suit both a batch and one case, as a ``Compose`` has.

    Examples
    --------
    >>> import torch
    >>> from fbeta.torch import Decide
    >>> Decide(axis=-1, zero_division=1)(torch.tensor([[0.9, 0.7], [0.2, 0.1]]))
    tensor([[ True,  True],
            [False, False]])
    """

    def __init__(self, **keywords: Any) -> None:
        super().__init__()
        inspect.signature(decide).bind(None, **keywords)
        if keywords.get("none_label"):
            raise ValueError("a tensor has no place for the label for nothing; call fbeta.decide")
        self.keywords = keywords

    def forward(self, proba: torch.Tensor) -> torch.Tensor:
        """Decide.

        Parameters
        ----------
        proba : Tensor
            Probabilities or, with ``logits=True``, the network's raw output.

        Returns
        -------
        Tensor
            Booleans in the same shape; or with `class_axis`, each item's class, without that axis.
            A MONAI ``MetaTensor`` keeps its metadata, and a class axis of length 1.
        """
        decision = decide(_plain(proba), **self.keywords)
        chosen = decision.selected if decision.labels is None else decision.labels
        return _like(proba, chosen, self.keywords.get("class_axis"))

    def extra_repr(self) -> str:
        """Show the keywords when the module is printed."""
        return ", ".join(f"{name}={value!r}" for name, value in self.keywords.items())


class Apply(torch.nn.Module):
    """A tuned rule, from a tensor of scores to one of predictions on the same device.

    Parameters
    ----------
    rule : Rule
        From `tune` or `load`. Its labels must be numbers or booleans.

    Examples
    --------
    >>> import fbeta, torch
    >>> from fbeta.torch import Apply
    >>> Apply(fbeta.tune([0, 1], [0.2, 0.6]))(torch.tensor([0.5, 0.1]))
    tensor([1, 0])
    """

    def __init__(self, rule: Rule) -> None:
        super().__init__()
        if not isinstance(rule, Rule):
            raise TypeError(f"rule must be a Rule from tune or load, not {type(rule).__name__}")
        _check_numbers(np.asarray(rule.labels))
        self.rule = rule

    def forward(self, scores: torch.Tensor) -> torch.Tensor:
        """Apply the rule.

        Parameters
        ----------
        scores : Tensor
            A batch or, if the rule decides each case alone, one case.

        Returns
        -------
        Tensor
            As `Rule.predict` gives. A MONAI ``MetaTensor`` keeps its metadata, and a class axis of
            length 1.
        """
        class_axis = self.rule.class_axis
        layout = self.rule._set_layout
        if class_axis is not None and layout is not None:
            # An axis that is counted from the end suits both a batch and one case.
            class_axis = class_axis % layout.ndim - layout.ndim
        return _like(scores, self.rule.predict(_plain(scores)), class_axis)

    def extra_repr(self) -> str:
        """Show the rule when the module is printed."""
        return repr(self.rule)


def _has_metadata(tensor: torch.Tensor) -> bool:
    """Whether this is a MONAI ``MetaTensor``, told without importing MONAI."""
    return hasattr(tensor, "copy_meta_from")


def _plain(tensor: Any) -> torch.Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"this module takes a tensor, not {type(tensor).__name__}")
    return tensor.as_subclass(torch.Tensor)


def _check_numbers(labels: Any) -> None:
    if isinstance(labels, np.ndarray) and labels.dtype.kind not in "biuf":
        raise TypeError("a tensor holds numbers, so the labels must be numbers or booleans")


def _like(given: Any, predicted: Any, class_axis: int | None) -> torch.Tensor:
    """Return the prediction as a tensor with the device and any metadata of the `given` one."""
    _check_numbers(predicted)
    result = torch.as_tensor(predicted, device=given.device)
    if not _has_metadata(given):
        return result
    if class_axis is not None:  # MONAI's label maps have one channel.
        result = result.unsqueeze(class_axis)
    with_metadata: torch.Tensor = type(given)(result).copy_meta_from(given)
    return with_metadata
