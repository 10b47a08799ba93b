"""Tasks whose items are the words of sentences, and whose score counts whole entities."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fbeta._core.threads import postponing_forks
from fbeta._core.types import Bools, Data, Floats, Ints, Rows
from fbeta._data.arguments import parse_sets
from fbeta._data.backends import open_array
from fbeta._data.sentences import Words
from fbeta._data.tag_schemes import Entities, TagScheme
from fbeta._data.task import ClassTask, LabelledClassTask, LabelledTask


@dataclass(frozen=True, kw_only=True)
class EntityTask(LabelledTask):
    """Entities as binary labels, with a row for each and a column for each type.

    An entity has the weight and the group of its first word. A type that is neither true nor
    predicted has no part in the mean, as in seqeval.
    """


@dataclass(frozen=True, kw_only=True)
class TagTask(ClassTask):
    """A task with a row for each word, whose classes are tags. The sentences lie end to end."""

    scheme: TagScheme
    words: Words  # Those of the whole call, even if this task has only some of them.
    is_first: Bools  # Which of its words open a sentence.
    ignored_types: tuple[Hashable, ...] = ()

    @property
    def counted_types(self) -> Bools:
        return np.array([name not in self.ignored_types for name in self.scheme.types], bool)


@dataclass(frozen=True, kw_only=True)
class LabelledTagTask(TagTask, LabelledClassTask):
    """A task of tags that also has the true ones. The words of a sentence are in one group."""

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), is_first=self.is_first[rows])

    def with_predictions(self, predictions: Mapping[str, Data]) -> dict[str, LabelledTask]:
        found = [self.entities_in(tags) for tags in predictions.values()]
        table, rows = self._table_of(*found)
        tasks: dict[str, LabelledTask] = {}
        for name, entities, own_rows in zip(predictions, found, rows, strict=True):
            marks = np.zeros(table.sets.shape, bool)
            marks[own_rows, entities.types] = True
            tasks[name] = table.with_values(marks)
        return tasks

    def entities_in(self, tags: Ints) -> Entities:
        """Read the entities whose types count."""
        entities = self.scheme.read(tags, self.is_first)
        return entities.take(self.counted_types[entities.types])

    def table_of_candidates(self, entities: Entities, chances: Floats) -> EntityTask:
        """Tabulate the chances of the types that count. Other true entities are absent entries."""
        with postponing_forks():
            from scipy import sparse

        is_counted = self.counted_types[entities.types]
        entities = entities.take(is_counted)
        table, (rows,) = self._table_of(entities)
        scores = sparse.csr_array((chances[is_counted], (rows, entities.types)), table.sets.shape)
        return replace(table, values=open_array(scores, "scores").named(self.scheme.types))

    def _table_of(self, *found: Entities) -> tuple[EntityTask, list[Ints]]:
        """Make a task with a row for each entity that is true or found, whose values are its truth.

        Also return the rows of those that were found. Rows are in order of start, stop and type.
        """
        parts = [self.entities_in(self.truth.values.array), *found]
        joined = Entities(*map(np.concatenate, zip(*parts, strict=True)))
        longest = int(np.max(joined.stops - joined.starts, initial=0))
        types = len(self.scheme.types)
        keys = (joined.starts * longest + joined.stops - joined.starts - 1) * types + joined.types
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
        true_rows, *found_rows = np.split(
            rows, np.cumsum([len(part.starts) for part in parts[:-1]])
        )

        is_true = np.zeros((len(firsts), types), bool)
        is_true[true_rows, parts[0].types] = True
        labels = open_array(is_true, "y_true").named(self.scheme.types)
        truth = replace(self.truth.take(joined.starts[firsts], self.truth.missed), values=labels)
        table = EntityTask(
            values=labels,
            truth=truth,
            sets=parse_sets(is_true.shape, self.average, None, None, "y_true"),
            average=self.average,
            objective=self.objective,
            floors=self.floors,
            threads=self.threads,
        )
        return table, list(found_rows)
