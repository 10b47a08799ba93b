"""What a back end offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from fbeta._core.sets import Batch, Grid, Keyed, SetIds, Sets
from fbeta._core.streams import ArrayStream, Items, Stream, Summary, map_batches
from fbeta._core.threads import thread_count
from fbeta._core.types import Array, Bools, Data, Floats, Ints, Rows
from fbeta._data.conversion import FLOAT64, FloatFormat, Names, match_columns

Test: TypeAlias = Callable[[Array], Bools]
Index: TypeAlias = tuple[int | slice | Ints, ...]


class Entry(NamedTuple):
    """One item of an array."""

    place: tuple[int, ...]
    value: object


class TopItems(NamedTuple):
    """For each set: the items from `thresholds` up, less the last `spare` of those equal to it."""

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
    has room for.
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
        self.name = name  # Of the argument, for messages.
        self.columns = columns
        self.precision = precision  # That its numbers came in.
        self.shape: tuple[int, ...] = array.shape

    def holding(self, array: Data) -> Self:
        """Another array in the same storage, under the same names."""
        return type(self)(array, self.name, self.columns, self.precision)

    def named(self, columns: Names | None) -> Self:
        """The same array, with these names for its columns."""
        return type(self)(self.array, self.name, columns, self.precision)

    def in_order(self, columns: Names | None) -> Self:
        """With its columns matched by name to these, where both have names."""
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
        """A result for each item, in the user's form."""
        return items

    def labelled(self, marks: Data, labels: Array) -> Data:
        """The second label for the marked items and the first for the rest, in the user's form."""
        return np.where(marks, labels[1:], labels[:1])

    def item_sets(self, sets: Sets) -> Sets:
        """The sets over `items`, given those over the whole array."""
        return sets

    def for_each_item(self, per_row: Data) -> Data:
        """Each item's value of its row."""
        column = per_row.reshape(-1, *[1] * (len(self.shape) - 1))
        return np.broadcast_to(column, self.shape)

    def align(self, other: "Backend") -> tuple[Data, tuple[Ints, ...]]:
        """Another array's entry for each item, and where else it has any but zero.

        The other must be boolean, unless both are complete.
        """
        return other.completed(), (np.empty(0, np.intp),) * len(self.shape)

    def unstored_weight(self, sets: Grid | Keyed, row_weights: Data) -> Floats:
        """For each set, the weight of its entries that are not stored."""
        return np.zeros(sets.count)

    def completed(self) -> Data:
        """The array with every entry stored."""
        return self.array

    @abstractmethod
    def first(self, test: Test) -> Entry | None:
        """The first item that passes `test`, if any does, found in bounded memory."""

    def map_parts(self, function: Callable[[Array], Summary]) -> list[Summary]:
        """What `function` finds in each of some parts of the items that fit in memory."""
        return [function(self.items)]

    @abstractmethod
    def sample(self, size: int) -> Array:
        """About `size` items, flat; or none, if reading them would be costly."""

    def excerpts(self, places: list[Index]) -> list[Array]:
        """Small parts of the array, with every entry stored, read in one go."""
        return [self.array[place] for place in places]

    # Running algorithms. Their functions must pickle, and return what they find.

    @property
    def can_be_sorted(self) -> bool:
        """Whether a sorted copy of all the items can be expected to fit in memory."""
        return True

    @abstractmethod
    def thread_count(self, threads: int | None) -> int:
        """How many threads to use, given the user's ``threads``."""

    @abstractmethod
    def mark_items(self, test: Callable[["Backend", Array], Bools], per_column: Array) -> Data:
        """``test(part, per_item)`` on parts of the array that are in memory, as one array.

        `per_column` may also be a single value.
        """

    @abstractmethod
    def map_sets(
        self, work: Callable[[SetIds, Stream], Summary], sets: Sets, items: Items, threads: int
    ) -> list[tuple[SetIds, Summary]]:
        """Apply `work` to each batch of the `item_sets`."""

    @abstractmethod
    def stream(self, sets: Sets, items: Items) -> Stream:
        """All sets in one stream. They must be of one size."""

    @abstractmethod
    def pool_sets(
        self,
        prepare: Callable[..., Items],
        sets: Sets,
        items: Items,
        per_set: list[Floats],
        threads: int,
    ) -> Stream:
        """A stream of the one set that ``prepare(sets, items, *per_set)`` makes of whole sets."""

    @abstractmethod
    def select(self, selector: Selector, sets: Sets, threads: int) -> tuple[Data, Floats]:
        """Each set's top items, in the user's form; and the outcomes, a column a set."""

    # For the algorithms that cannot work on every storage.

    @property
    def is_in_memory(self) -> bool:
        """Whether `in_memory` succeeds."""
        return isinstance(self, InMemory)

    @abstractmethod
    def in_memory(self, purpose: str) -> "InMemory":
        """Itself, or an error that says what `purpose` needs."""

    @abstractmethod
    def dense(self) -> Array:
        """The array if it is NumPy's, or an error that says how to make it so."""


class InMemory(Backend):
    """A back end whose `items` are a NumPy array."""

    def sample(self, size: int) -> Array:
        """Evenly spaced items. The step is odd, to miss the period of most tables."""
        return np.asarray(self.items.flat[:: self.items.size // size | 1])

    def thread_count(self, threads: int | None) -> int:
        """By default, all cores once the array is large."""
        return thread_count(threads, self.items.size)

    def mark_items(self, test: Callable[[Backend, Array], Bools], per_column: Array) -> Data:
        """All at once."""
        return test(self, self.for_each_column(per_column))

    def map_sets(
        self, work: Callable[[SetIds, Stream], Summary], sets: Sets, items: Items, threads: int
    ) -> list[tuple[SetIds, Summary]]:
        """On threads."""
        return map_batches(lambda batch, stream: work(batch.ids, stream), sets, items, threads)

    def stream(self, sets: Sets, items: Items) -> Stream:
        """Over views of the arrays."""
        return ArrayStream(items.map(sets.arrange).map(np.atleast_2d))

    def pool_sets(
        self,
        prepare: Callable[..., Items],
        sets: Sets,
        items: Items,
        per_set: list[Floats],
        threads: int,
    ) -> Stream:
        """Prepared once, and kept."""
        return ArrayStream(prepare(sets, items, *per_set), threads)

    def select(self, selector: Selector, sets: Sets, threads: int) -> tuple[Data, Floats]:
        """Each batch is marked while it is still in cache."""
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
                selected[item_sets.index(batch)] = marks

        map_batches(select_batch, item_sets, Items(self.items), threads)
        return self.from_items(item_sets.restore(selected)), outcomes

    def _select_from_one_set(self, selector: Selector, threads: int) -> tuple[Data, Floats]:
        """Without the batching, which would take a fifth of a small call's time."""
        items = self.items
        marks = np.empty((1, items.size), bool)
        outcomes = selector.mark(ArrayStream(Items(items.reshape(1, -1)), threads), marks)
        return self.from_items(marks.reshape(items.shape)), outcomes

    def in_memory(self, purpose: str) -> Self:
        """Itself."""
        return self

    @abstractmethod
    def for_each_column(self, per_column: Array) -> Array:
        """Each item's value of its column, in a shape that broadcasts against `items`."""

    @abstractmethod
    def flat_positions(self, marks: Bools) -> Ints:
        """Where the marked items are in the whole array, flattened, in ascending order."""

    @abstractmethod
    def take(self, rows: Rows) -> Self:
        """Some of the rows."""

    @abstractmethod
    def interleave(self, parts: list[Data], folds: Ints) -> Data:
        """Results for the rows of each fold, put back in the order of the rows."""


def refuse_keys(storage: str, remedy: str = "") -> NoReturn:
    """Refuse sets that would need a shuffle of the data."""
    raise ValueError(f"by cannot group {storage}; use average or axis{remedy}")
