"""`decide` for a tensor on an accelerator."""

from dataclasses import replace

from fbeta._arrays.devices import accelerator_of, beside
from fbeta._base.types import Data
from fbeta._expected.decision import Decision

_ARRAYS = ("selected", "labels", "set_expected", "set_counts", "set_none")


def decision_beside(proba: Data, decision: Decision) -> Decision:
    """The decision with its arrays on the accelerator that has the probabilities, if one does."""
    if accelerator_of(proba) is None:
        return decision
    return replace(decision, **{name: beside(proba, getattr(decision, name)) for name in _ARRAYS})
