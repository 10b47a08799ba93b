"""From a user's list of bags to one matrix of instances."""

import numpy as np
from scipy import sparse

from fbeta._core.types import Data
from fbeta._data.conversion import as_numbers
from fbeta._data.names import Names, column_names, match_columns
from fbeta._learn.features import check_features
from fbeta._learn.margin.bags import Bags
from fbeta._learn.margin.matrices import stack


def parse_bags(X: Data, columns: Names | None) -> tuple[Bags, Names | None]:
    """Stack a list of bags. Frames are matched by name to `columns`, or else to the first."""
    if sparse.issparse(X) or hasattr(X, "columns") or not hasattr(X, "__len__"):
        raise TypeError(
            f"X must be a list of bags, each an (instances, features) matrix, "
            f"not a {type(X).__name__}"
        )
    if len(X) == 0:
        raise ValueError("X has no bags")
    bags: list[Data] = []
    for index, given in enumerate(X):
        name = f"X[{index}]"
        columns = columns or column_names(given)
        bag = match_columns(_parse_bag(given, name), column_names(given), columns, name)
        if bags and bag.shape[1] != bags[0].shape[1]:
            raise ValueError(
                f"all bags need the same features, but X[0] has {bags[0].shape[1]} "
                f"and {name} has {bag.shape[1]}"
            )
        bags.append(bag)
    starts = np.cumsum([0, *(bag.shape[0] for bag in bags)])
    return Bags(stack(bags), starts), columns


def _parse_bag(given: Data, name: str) -> Data:
    if sparse.issparse(given):
        bag = given.tocsr()
    elif hasattr(given, "__len__"):
        bag = as_numbers(given, name)
    else:
        raise TypeError(f"{name} must be an (instances, features) matrix, not {given!r}")
    if bag.shape[0] == 0:
        raise ValueError(f"{name} is an empty bag; each bag needs at least one instance")
    if bag.ndim != 2 or bag.shape[1] == 0:
        remedy = "; for one row an example use FBetaSVC" if bag.ndim == 1 else ""
        raise ValueError(
            f"X must be a list of bags, each an (instances, features) matrix, but {name} has "
            f"shape {bag.shape}{remedy}"
        )
    bag = bag.astype(float, casting="same_kind", copy=False)
    check_features(bag, name)
    return bag
