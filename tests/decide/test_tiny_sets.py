"""Sets that are decided side by side, against the O(n²) computation and the other methods."""

import numpy as np
import pytest

import fbeta
from tests.decide import twins
from tests.decide.test_exactness import MEASURES, SHAPES


def draw_rows(rng, size):
    """Return a number of sets that is no multiple of the lanes."""
    return np.array([rng.permutation(draw(rng, 20))[:size] for draw in [*SHAPES.values()] * 2])


@pytest.mark.parametrize("size", [1, 2, 7, 20])
@pytest.mark.parametrize("options", MEASURES)
def test_each_set_gets_its_best_selection(options, size, rng):
    rows = draw_rows(rng, size)
    decision = fbeta.decide(rows, axis=1, zero_division=0.4, **options)
    assert np.array_equal(decision.selected.sum(axis=1), decision.set_counts)
    for p, selected, expected in zip(rows, decision.selected, decision.set_expected, strict=True):
        curve = twins.quadratic_curve(p, zero_division=0.4, **options)
        assert [expected, curve[selected.sum()]] == pytest.approx([curve.max()] * 2, rel=1e-12)
        assert p[selected].min(initial=2) > p[~selected].max(initial=-1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", MEASURES)
def test_sorting_each_set_selects_the_same(options, dtype, rng, monkeypatch):
    rows = draw_rows(rng, 9).astype(dtype)
    rows[0, :4] = 1.00005, 1, -0.00005, 0
    side_by_side = fbeta.decide(rows, axis=1, zero_division=0, **options)
    monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_TINY", 0)
    one_by_one = fbeta.decide(rows, axis=1, zero_division=0, **options)
    assert np.array_equal(side_by_side.selected, one_by_one.selected)
    np.testing.assert_allclose(side_by_side.set_expected, one_by_one.set_expected, rtol=1e-12)


@pytest.mark.parametrize("options", [{"beta": 0.001}, {"metric": "jaccard"}])
def test_equal_items_are_selected_whole_however_unlikely(options):
    rows = np.repeat(np.geomspace(1e-30, 0.9, 200)[:, None], 13, axis=1)
    assert fbeta.decide(rows, axis=1, zero_division=0, **options).selected.all()


@pytest.mark.parametrize("size", [5, 70])
@pytest.mark.parametrize("bad", [np.nan, -np.nan, -0.1, 1.1, np.inf])
def test_a_bad_value_in_the_last_set_is_refused(bad, size, rng):
    rows = rng.random((70, size))
    rows[69, 3] = bad
    with pytest.raises(ValueError, match=r"proba\[69, 3\]"):
        fbeta.decide(rows, axis=1)
