"""`--ignore-index` in tables: the items whose truth is void are taken out of the dataset."""

from dataclasses import replace

import numpy as np

from fbeta._base.types import Bools, Data
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.assemble.joining import join
from fbeta._files.assemble.matching import Extra
from fbeta._files.assemble.matrix import Matrix, Values
from fbeta._files.feedback import counted, note
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import as_dense, grown, without_entries
from fbeta._files.options import ReadOptions

_VOID = 255  # Beside 0 and 1, for the library.


def without_void(data: Dataset, first: Values, truth: Layout, options: ReadOptions) -> Dataset:
    """The dataset of the items that exist. `first` are its values, as they were read."""
    void = join(first, replace(truth, marks_void=True), options, Extra.IGNORED_TRUTH).indicators
    is_of_rows = not isinstance(first, Matrix) or not (truth.is_matrix or truth.is_long)
    if is_of_rows:
        rows = np.asarray(void.reshape((void.shape[0], -1)).sum(axis=1)) > 0
        note(f"{truth.table.name}: left out {counted(int(rows.sum()), 'void row')}")
        return _without_rows(data, np.pad(rows, (0, data.rows - len(rows))))
    note(f"{truth.table.name}: left out {counted(int(void.sum()), 'void label')}")
    if "class_axis" in data.sets or options.ignore_class:
        raise ValueError("with exclusive classes, --ignore-index needs one column of true classes")
    return _without_cells(data, grown(void, data.values.shape), has_every_cell=truth.is_matrix)


def _without_rows(data: Dataset, void: Bools) -> Dataset:
    if void.all():
        raise ValueError(f"all the truth of {data.name} is --ignore-index, so nothing is left")
    kept = np.flatnonzero(~void)

    def take(values: Data) -> Data:
        return None if values is None else values[kept]

    data = replace(
        data,
        values=data.values[kept],
        truth=data.truth[kept],
        against=take(data.against),
        groups=take(data.groups),
        sets=data.sets | {name: take(data.sets[name]) for name in data.sets.keys() & {"by"}},
        weighting=data.weighting
        | {name: take(data.weighting[name]) for name in data.weighting.keys() & {"sample_weight"}},
    )
    if data.open_labels and data.values.dtype == bool:
        return _without_unused_labels(data)
    return data


def _without_unused_labels(data: Dataset) -> Dataset:
    """A class that was predicted only for void rows is no class to average over."""
    sides = [side for side in (data.values, data.truth, data.against) if side is not None]
    return data.with_labels(np.flatnonzero(sum(side.sum(axis=0) for side in sides)))


def _without_cells(data: Dataset, void: Data, *, has_every_cell: bool) -> Dataset:
    against = data.against
    if data.open_labels and not (has_every_cell and data.values.dtype == bool):
        # What has no entry is never selected, and void truth was read as negative.
        against = None if against is None else without_entries(against, void)
        return replace(data, values=without_entries(data.values, void), against=against)
    return replace(
        data,
        values=as_dense(data.values),
        truth=np.where(as_dense(void), _VOID, as_dense(data.truth)).astype(np.uint8),
        against=None if against is None else as_dense(against),
        weighting=data.weighting | {"ignore_index": _VOID},
    )
