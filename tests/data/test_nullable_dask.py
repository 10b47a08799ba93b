import dask.dataframe as dd
import pandas as pd
import pytest

import fbeta


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]"])
def test_large_integers_are_not_merged(dtype):
    labels = [2**60 + 1, 2**60 + 2]
    frame = dd.from_pandas(pd.DataFrame({"a": labels, "b": labels[::-1]}, dtype=dtype), 1)
    with pytest.raises(ValueError, match=r"astype\('int64'\)"):
        fbeta.score(frame.a, frame.b, pos_label=labels[0])
    frame = frame.astype("int64")
    assert fbeta.score(frame.a, frame.b, pos_label=labels[0]) == 0
