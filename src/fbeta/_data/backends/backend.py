"""What every back end offers, and what those that keep their items in NumPy share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from fbeta._core.sets import Batch, Grid, Keyed, SetIds, Sets
from fbeta._core.streams import ArrayStream, Items, Stream, Summary, map_batches
from fbeta._core.threads import thread_count
from fbeta._core.types import Array, Bools, Data, Floats, Ints, Rows
from fbeta._data.conversion import (
    FLOAT64,
    FloatFormat,
    Names,
    as_array,
    describe_entry,
    match_columns,
)

Predicate: TypeAlias = Callable[[Array], Bools]
Index: TypeAlias = tuple[int | slice | Ints, ...]


class Entry(NamedTuple):
    """One item of an array."""

    place: tuple[int, ...]
    value: object


class TopItems(NamedTuple):
    """Each set's items from its threshold up, less the last `spare` of those equal to it."""

    thresholds: Floats
    spare: Ints
    outcomes: Floats  # Whatever else the algorithm found, a column a set.


class Selector(NamedTuple):
    """An algorithm that picks each set's top items, in the two forms that back ends can use."""

    mark: Callable[[ArrayStream, Bools], Floats]  # Fills in the marks, and returns the outcomes.
    cut: Callable[[Stream], TopItems]
    outcome_count: int


class Backend(ABC):
    """A user's array, and the ways to work on it that depend on its storage.

    Its `items` are the entries that it stores. For a sparse matrix they are fewer than its shape
    has room for. A result is *in the user's form* if it has that array's shape and storage.
    """

    is_complete: ClassVar[bool] = True  # Whether it stores every entry.

    def __init__(
        self,
        array: Data,
        name: str,
        columns: Names | None = None,
        precision: FloatFormat = FLOAT64,
    ) -> None:
        self.array = array
        self.name = name  # The argument's name, for messages.
        self.columns = columns
        self.precision = precision  # The format that its numbers came in.
        self.shape: tuple[int, ...] = array.shape

    def holding(self, array: Data) -> Self:
        """Return another array in the same storage, under the same names."""
        return type(self)(array, self.name, self.columns, self.precision)

    def named(self, columns: Names | None) -> Self:
        return type(self)(self.array, self.name, columns, self.precision)

    def in_order(self, columns: Names | None) -> Self:
        """Put the columns in this order, if both they and these have names."""
        if self.columns is None:  # Merely reading `array` would copy a tensor from its device.
            return self
        array = match_columns(self.array, self.columns, columns, self.name)
        return self if array is self.array else self.holding(array).named(columns)

    def checking_blocks(self, check: Callable[["Backend"], None]) -> Self:
        """Return the array with a `check` on each block, if its blocks are computed only later."""
        return self

    # The items.

    @property
    def items(self) -> Data:
        """The stored entries."""
        return self.array

    @property
    def implicit_values(self) -> frozenset[Any]:
        """The value of the entries that are not stored, if there are any."""
        return frozenset()

    def from_items(self, items: Data) -> Data:
        """Put a result for each item into the user's form."""
        return items

    def labelled(self, marks: Data, labels: Array) -> Data:
        """Give the marked items the second label and the rest the first, in the user's form."""
        return label_marks(labels, marks)

    def item_sets(self, sets: Sets) -> Sets:
        """Return the sets over `items`, given those over the whole array."""
        return sets

    def for_each_item(self, per_row: Data) -> Data:
        """Give each item the value of its row."""
        column = per_row.reshape(-1, *[1] * (len(self.shape) - 1))
        return np.broadcast_to(column, self.shape)

    def align(self, other: "Backend") -> tuple[Data, tuple[Ints, ...]]:
        """Return the other array's entry for each item, and where else it has any but zero.

        The other must be boolean, unless both are complete.
        """
        return other.completed(), (np.empty(0, np.intp),) * len(self.shape)

    def unstored_weight(self, sets: Grid | Keyed, row_weights: Data) -> Floats:
        """Return the weight of each set's entries that are not stored."""
        return np.zeros(sets.count)

    def completed(self) -> Data:
        """Return the array with every entry stored."""
        return self.array

    @abstractmethod
    def first(self, test: Predicate) -> Entry | None:
        """Find the first item that passes `test`, if any does, in bounded memory."""

    def describe(self, name: str, test: Predicate) -> str | None:
        """Word that item for an error about the argument `name`."""
        entry = self.first(test)
        return entry and describe_entry(name, entry.place, entry.value)

    def map_parts(self, function: Callable[[Array], Summary]) -> list[Summary]:
        """Apply `function` to all the items, in parts that each fit in memory."""
        return [function(self.items)]

    @abstractmethod
    def sample(self, size: int) -> Array:
        """Return about `size` items in a vector, or none if reading them would be costly."""

    def excerpts(self, places: list[Index]) -> list[Array]:
        """Read several small parts of the array in one go, with every entry stored."""
        return [self.array[place] for place in places]

    # Running algorithms. Their functions must pickle, and return what they find.

    @property
    def can_be_sorted(self) -> bool:
        """Whether a sorted copy of all the items can be expected to fit in memory."""
        return True

    @abstractmethod
    def thread_count(self, threads: int | None) -> int:
        """Return how many threads to use, given the user's ``threads``."""

    @abstractmethod
    def mark_items(self, test: Callable[["Backend", Array], Bools], per_column: Array) -> Data:
        """Join the marks that ``test(part, per_item)`` gives for parts that are in memory.

        `per_column` may also be a single value.
        """

    @abstractmethod
    def map_sets(
        self, work: Callable[[SetIds, Stream], Summary], sets: Sets, items: Items, threads: int
    ) -> list[tuple[SetIds, Summary]]:
        """Apply `work` to each batch of the `item_sets`."""

    @abstractmethod
    def stream(self, sets: Sets, items: Items) -> Stream:
        """Return all the sets as one stream. They must be of one size."""

    @abstractmethod
    def pool_sets(
        self,
        prepare: Callable[..., Items],
        sets: Sets,
        items: Items,
        per_set: list[Floats],
        threads: int,
    ) -> Stream:
        """Stream the one set that ``prepare(sets, items, *per_set)`` makes of whole sets."""

    @abstractmethod
    def select(self, selector: Selector, sets: Sets, threads: int) -> tuple[Data, Floats]:
        """Return the marks of each set's top items in the user's form, and the `outcomes`."""

    # For the algorithms that cannot work on every storage.

    @property
    def is_in_memory(self) -> bool:
        """Whether `in_memory` succeeds."""
        return isinstance(self, InMemory)

    @abstractmethod
    def in_memory(self, purpose: str) -> "InMemory":
        """Return this back end, or raise an error that says what `purpose` needs."""

    def dense(self) -> Array:
        """Return the array if it is NumPy's. Others may not fit in memory, and are refused."""
        return as_array(self.array, self.name)


class InMemory(Backend):
    """A back end whose `items` are a NumPy array."""

    _extremes: tuple[float, float] | None = None

    @property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest item, which are NaN if any is. Without items, both are 0."""
        if self._extremes is None:  # A cached property would hold its lock through both passes.
            items = self.items if self.items.size else np.zeros(1)
            self._extremes = float(items.min()), float(items.max())
        return self._extremes

    def sample(self, size: int) -> Array:
        """Take evenly spaced items. The step is odd, to miss the period of most tables."""
        items = self.items
        vector = items if items.ndim == 1 else items.flat
        return np.asarray(vector[:: items.size // size | 1])

    def thread_count(self, threads: int | None) -> int:
        return thread_count(threads, self.items.size)

    def mark_items(self, test: Callable[[Backend, Array], Bools], per_column: Array) -> Data:
        return test(self, self.for_each_column(per_column))

    def map_sets(
        self, work: Callable[[SetIds, Stream], Summary], sets: Sets, items: Items, threads: int
    ) -> list[tuple[SetIds, Summary]]:
        return map_batches(lambda batch, stream: work(batch.ids, stream), sets, items, threads)

    def stream(self, sets: Sets, items: Items) -> Stream:
        return ArrayStream(items.map(sets.arrange).map(np.atleast_2d))

    def pool_sets(
        self,
        prepare: Callable[..., Items],
        sets: Sets,
        items: Items,
        per_set: list[Floats],
        threads: int,
    ) -> Stream:
        return ArrayStream(prepare(sets, items, *per_set), threads)

    def select(self, selector: Selector, sets: Sets, threads: int) -> tuple[Data, Floats]:
        """Mark each batch while it is still in cache."""
        item_sets = self.item_sets(sets)
        if item_sets.count == 1 and isinstance(item_sets, Grid):
            return self._select_from_one_set(selector, threads)
        selected = item_sets.blank()
        outcomes = np.empty((selector.outcome_count, item_sets.count))

        def select_batch(batch: Batch, stream: ArrayStream) -> None:
            if isinstance(batch.ids, slice):
                outcomes[:, batch.ids] = selector.mark(stream, selected[batch.ids])
            else:  # Scattered sets have no view to write to.
                marks = np.empty(stream.shape, bool)
                outcomes[:, batch.ids] = selector.mark(stream, marks)
                item_sets.write(selected, batch, marks)

        map_batches(select_batch, item_sets, Items(self.items), threads)
        return self.from_items(item_sets.restore(selected)), outcomes

    def _select_from_one_set(self, selector: Selector, threads: int) -> tuple[Data, Floats]:
        """Skip the batching, which would take a fifth of a small call's time."""
        items = self.items
        marks = np.empty((1, items.size), bool)
        outcomes = selector.mark(ArrayStream(Items(items.reshape(1, -1)), threads), marks)
        return self.from_items(marks.reshape(items.shape)), outcomes

    def in_memory(self, purpose: str) -> Self:
        return self

    @abstractmethod
    def for_each_column(self, per_column: Array) -> Array:
        """Give each item its column's value, in a shape that broadcasts to `items`."""

    @abstractmethod
    def flat_positions(self, marks: Bools) -> Ints:
        """Return where the marked items lie in the flattened array, ascending."""

    @abstractmethod
    def take(self, rows: Rows) -> Self:
        """Copy some of the rows."""


def label_marks(labels: Array, marks: Bools) -> Array:
    """Give the second label to the marked items, and the first to the rest."""
    return np.where(marks, labels[1:], labels[:1])


def refuse_keys(storage: str, remedy: str = "") -> NoReturn:
    """Refuse sets that would need a shuffle of the data."""
    raise ValueError(f"by cannot group {storage}; use average or axis{remedy}")
