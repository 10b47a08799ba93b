"""Lists of cases that are read one at a time, such as the images in a folder.

A lazy list stands wherever a list of cases would. Each case is parsed as a batch of one, so
``axis`` and ``class_axis`` count as if the cases were stacked. Only its counts outlive a case.
Dask has no part in this.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from fbeta._core.messages import argument
from fbeta._core.types import Array, Data, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.parsing import parse_predictions
from fbeta._data.task import LabelledTask

Item = TypeVar("Item")


class _OnDemand(Sequence[Item]):
    """A sequence that makes an item whenever it is asked for, and keeps none."""

    def __init__(self, names: Sequence[str], make: Callable[[int], Item]) -> None:
        self.names = names
        self._make = make

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Item]:
        # The inherited iterator would take a reader's own IndexError for the end of the list.
        return map(self._make, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        wanted = range(len(self))[index]
        return self._make(wanted) if isinstance(wanted, int) else list(map(self._make, wanted))


class LazyCases(_OnDemand[Array]):
    """The arrays of some named cases, of which ``read(number)`` returns one.

    An error in a case begins with its entry in `paths`, or else with its name.
    """

    def __init__(
        self, names: Sequence[str], read: Callable[[int], Array], paths: Sequence[str] | None = None
    ) -> None:
        super().__init__(names, read)
        self.paths = names if paths is None else paths
        # Small results that took a pass over the cases, so that later calls need not repeat it.
        self.cache: dict[Hashable, Any] = {}


class CaseTasks(_OnDemand[LabelledTask]):
    """A task of one row for each lazy case. `groups` has each case's unit, numbered from 0."""

    def __init__(
        self,
        y_true: Data,
        values: LazyCases,
        arguments: Arguments,
        parse: Callable[[Array, Array, Arguments], LabelledTask],
    ) -> None:
        _check_suits_lazy_cases(y_true, values, arguments)
        self.groups = groups_of_cases(arguments.groups, len(values))
        of_one_case = arguments._replace(groups=None)

        def make(number: int) -> LabelledTask:
            truth = y_true[number][None]
            batch = values[number][None]
            try:
                task = parse(truth, batch, of_one_case)
            except ValueError as error:
                raise ValueError(f"{values.paths[number]}: {error}") from None
            if task.sets.spans_rows:
                raise ValueError(
                    f"the cases are read one at a time, so {argument('axis')} must lie within each"
                )
            return task

        super().__init__(values.names, make)


def parse_lazy_predictions(y_true: Data, y_pred: LazyCases, arguments: Arguments) -> CaseTasks:
    """Return the task of each case's prediction."""
    if arguments.names_classes and arguments.classes is None:  # Each case would find its own.
        raise ValueError(
            f"the cases are read one at a time, so {argument('classes')} must name their classes"
        )

    def parse(truth: Array, batch: Array, arguments: Arguments) -> LabelledTask:
        return parse_predictions(truth, arguments, y_pred=batch)[0]

    return CaseTasks(y_true, y_pred, arguments, parse)


def groups_of_cases(groups: Data, count: int) -> Ints | None:
    """Return each case's group, numbered from 0 in the sorted order of the keys."""
    if groups is None:
        return None
    if np.shape(groups) != (count,):
        raise ValueError(f"{argument('groups')} needs a key for each of {count} cases")
    return np.unique(groups, return_inverse=True)[1]


def _check_suits_lazy_cases(y_true: Data, values: LazyCases, arguments: Arguments) -> None:
    if not values or len(y_true) != len(values):
        raise ValueError(f"y_true has {len(y_true)} cases, and the other list has {len(values)}")
    is_given = {
        "by": arguments.by is not None,
        "sample_weight": arguments.sample_weight is not None,
        "missed_positives": np.any(arguments.missed_positives),
    }
    for name, given in is_given.items():
        if given:
            raise ValueError(f"{argument(name)} needs all the cases in memory")
