"""Labels for the columns of a matrix that does not name them."""

from collections.abc import Iterator, Sequence
from typing import Any

from fbeta._files import limits
from fbeta._files.names import as_value, normalise


class Numerals(Sequence[str]):
    """The labels "0", "1", "2"... A few bytes can declare millions, so none is stored."""

    def __init__(self, count: int) -> None:
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(str, self._numbers[index]))
        return str(self._numbers[index])

    def __contains__(self, label: Any) -> bool:
        number = as_value(label)
        return isinstance(number, int) and number in self._numbers

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Numerals):
            return len(self) == len(other)
        return isinstance(other, list) and len(self) == len(other) and list(self) == other


def name_columns(name: str, count: int, classes: Sequence[str] = ()) -> Sequence[str]:
    """The user's names for so many columns of a file, or else their numbers."""
    limits.check_limit(name, count, limits.LABELS, "labels")
    if not classes:
        return Numerals(count)
    if not len(set(classes)) == len(classes) == count:
        raise ValueError(f"{name} has {count} scores a row, so --classes needs {count} names")
    return list(classes)


def as_label_set(labels: Sequence[str]) -> Numerals | set[str]:
    """The labels, for asking whether a normalised one is among them."""
    if isinstance(labels, Numerals):
        return labels
    return set(map(normalise, labels))
