"""Arrays out, as .npy or .npz, each storage in the way that suits it."""

import io

import numpy as np

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._backends.choice import row_blocks
from fbeta._base.types import Data
from fbeta._files import limits
from fbeta._files.output.destination import opened, output_format


def write_array(name: str, values: Data) -> None:
    """Write .npy, or .npz with the array as "selected"; a sparse one in SciPy's format."""
    with opened(name) as file:
        if output_format(name) == "npz":
            file.write(_packed(values))
        elif is_lazy(values):
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.tobytes() for _, rows in row_blocks(values))
        else:
            cells = int(np.prod(values.shape))
            limits.check_limit(name, cells, limits.ARRAY_BYTES, "cells; write .npz instead")
            np.save(file, values.toarray() if is_sparse(values) else values, allow_pickle=False)


def _packed(values: Data) -> memoryview:
    """An archive is put together in memory, since its writer goes back to fill in sizes."""
    archive = io.BytesIO()
    if is_sparse(values):
        from scipy import sparse

        sparse.save_npz(archive, values)
    else:
        np.savez_compressed(archive, selected=np.asarray(values))
    return archive.getbuffer()
