"""Tagging schemes: the entities that a sequence of tags spells, and the tags that spell entities.

A tag is "O", for a word outside any entity, or a prefix and a type, such as "B-PER". Any sequence
can be read, as conlleval reads it. Only valid ones are written.
"""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fbeta._core.conflicts import Claims
from fbeta._core.messages import advice, listing
from fbeta._core.types import Bools, Ints, Rows
from fbeta._data.conversion import Names

OUTSIDE = "O"
_TAG = re.compile(r"(?P<prefix>[BIESLU])(?:[-_](?P<type>.*\S))?")
_UNTYPED = "entity"  # The type of the bare tags "B" and "I".

# BILOU is BIOES in other letters.
_ROLES = {"B": "B", "I": "I", "E": "E", "S": "S", "L": "E", "U": "S"}


class Entities(NamedTuple):
    """Runs of words, each from its start up to but not including its stop, with a type's number."""

    starts: Ints
    stops: Ints
    types: Ints

    def take(self, which: Rows) -> "Entities":
        return Entities(*(each[which] for each in self))


def is_tag(name: object) -> bool:
    return name == OUTSIDE or type_of_tag(name) is not None


def type_of_tag(name: object) -> str | None:
    """Return the type of entity that a tag marks, or None for "O" and for what is no tag."""
    match = _TAG.fullmatch(name) if isinstance(name, str) else None
    return (match["type"] or _UNTYPED) if match else None


def suggest_a_scheme(names: Collection[Hashable]) -> bool:
    """Tell whether these are meant as tags. Grades and "B-cell" beside "T-cell" are not."""
    names = {name.decode("latin-1") if isinstance(name, bytes) else name for name in names}
    tags = {str(name) for name in names if is_tag(name)}
    if 2 * len(tags) < len(names):
        return False
    typed = {tag for tag in tags if len(tag) > 1}
    has_a_pair = any(tag[0] != "B" and f"B{tag[1:]}" in typed for tag in typed)
    are_bare_tags = tags == names and tags >= {"B", "I", OUTSIDE}
    are_all_inside = typed == names and {tag[0] for tag in typed} == {"I"}
    return has_a_pair or are_bare_tags or are_all_inside or bool(typed and OUTSIDE in tags)


@dataclass(frozen=True)
class TagScheme:
    """A tagger's tags, which sequences refer to by position. A name that is no tag reads as "O"."""

    tags: tuple[Hashable, ...]
    # IOB1 has the tags of IOB2, but uses "B" only to part two adjacent entities of one type.
    is_iob1: bool = False

    def __post_init__(self) -> None:
        prefixes = {str(tag)[0] for tag in self.tags if is_tag(tag)}
        if prefixes & {"E", "S"} and prefixes & {"L", "U"}:
            ends = sorted(tag for tag in map(str, self.tags) if is_tag(tag) and tag[0] in "ESLU")
            raise ValueError(f"the tags mix the schemes BIOES and BILOU: {listing(ends, 12)}")

    @cached_property
    def types(self) -> Names:
        """The types of entity, in the order of the tags."""
        return tuple(dict.fromkeys(filter(None, map(type_of_tag, self.tags))))

    @property
    def outside(self) -> int:
        return self.tags.index(OUTSIDE)

    def marking(self, roles: str = "BIES") -> Bools:
        """Mark each type's tags that have one of these roles. A row is a tag, a column a type."""
        of_type = self._type_numbers[:, None] == np.arange(len(self.types))
        return np.asarray(of_type & self._have(roles)[:, None])

    def read(self, tags: Ints, is_first: Bools) -> Entities:
        """Find the entities. A stray "I" opens one, and none goes on into another sentence."""
        neighbours = tags[:-1] * len(self.tags) + tags[1:]
        goes_on = np.zeros(len(tags) + 1, bool)
        goes_on[1:-1] = self.continuations.take(neighbours) & ~is_first[1:]
        is_inside = self._have("BIES")[tags]
        starts = np.flatnonzero(is_inside & ~goes_on[:-1])
        stops = np.flatnonzero(is_inside & ~goes_on[1:]) + 1
        return Entities(starts, stops, self._type_numbers[tags[starts]])

    def write(self, entities: Entities, is_first: Bools) -> Ints:
        """Return each word's tag, given entities that are in order and do not overlap."""
        starts, stops, types = entities
        sizes = stops - starts
        tags = np.full(len(is_first), self.outside)
        inside = Claims.of_ranges(starts, stops).slots
        tags[inside] = self._tag_of_each_type("I")[types].repeat(sizes)

        if self._marks_ends:
            tags[starts] = self._tag_of_each_type("B")[types]
            tags[stops - 1] = self._tag_of_each_type("E")[types]
            tags[starts[sizes == 1]] = self._tag_of_each_type("S")[types[sizes == 1]]
            return tags

        needs_b = np.ones(len(starts), bool)
        if self.is_iob1:
            needs_b = ~is_first[starts] & (self._type_numbers[tags[starts - 1]] == types)
        tags[starts[needs_b]] = self._tag_of_each_type("B")[types[needs_b]]
        return tags

    def as_used_in(self, tags: Ints, is_first: Bools, *, doubt: float = 0.0) -> Self:
        """Take the scheme for IOB1 if most entities open with "I", by `doubt` standard errors."""
        openers = tags[self.read(tags, is_first).starts]
        lead = 2 * np.count_nonzero(self._have("I")[openers]) - len(openers)
        is_clear = bool(lead > doubt * len(openers) ** 0.5)
        return replace(self, is_iob1=is_clear and not self._marks_ends)

    def check_can_write(self) -> None:
        """Refuse tags that cannot spell a valid sequence with an entity of each type."""
        if OUTSIDE not in self.tags or not self.types:
            raise ValueError(
                f'the tags need "O" and a type of entity, but are {listing(self.tags)}'
            )
        has_b, has_e, has_s = (self.marking(role).any(axis=0) for role in "BES")
        is_incomplete = np.where(has_b, ~has_e, ~has_s)
        if self._marks_ends and is_incomplete.any():
            raise ValueError(
                f"the tags of {self.types[is_incomplete.argmax()]!r} cannot both begin and end an "
                f"entity, as BIOES and BILOU need; to count tokens, pass {counting_tokens()}"
            )

    @cached_property
    def continuations(self) -> Bools:
        """Mark where the column's tag, after the row's, goes on with the same entity."""
        return np.asarray(self.marking("BI") @ self.marking("IE").T)

    @cached_property
    def breaks(self) -> Bools:
        """Mark where the column's tag may follow the row's without going on with an entity."""
        if self._marks_ends:
            return np.asarray(self._have("OES")[:, None] & self._have("OBS"))
        has_b, has_i = (self.marking(role).any(axis=0) for role in "BI")
        opens_with_i = has_i & (self.is_iob1 | ~has_b)
        may_open = self.marking("I") @ opens_with_i | self.marking("B") @ ~opens_with_i
        parts_two = self.marking() @ self.marking("B").T
        return np.asarray((self._have("O") | may_open | parts_two) & ~self.continuations)

    @property
    def _marks_ends(self) -> bool:
        return bool(self._have("ES").any())

    @cached_property
    def _type_numbers(self) -> Ints:
        numbers = {name: number for number, name in enumerate(self.types)}
        return np.array([numbers.get(type_of_tag(tag), -1) for tag in self.tags], np.intp)

    def _have(self, roles: str) -> Bools:
        """Mark the tags that have one of these roles."""
        own = (_ROLES[str(tag)[0]] if type_of_tag(tag) else OUTSIDE for tag in self.tags)
        return np.array([role in roles for role in own], bool)

    def _tag_of_each_type(self, role: str) -> Ints:
        """Return each type's tag for this role or, if it has none, another of its tags."""
        return np.asarray((2 * self.marking(role) + self.marking()).argmax(axis=0))


def counting_tokens() -> str:
    """Spell the argument that counts tokens, and not entities."""
    return advice(python="spans=False", shell="--no-spans")
