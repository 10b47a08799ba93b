"""Columns are fitted all at once, and long ones in bins. Neither may show in the result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

import fbeta
from fbeta._calibrate import sample
from fbeta._calibrate.curve_fit import fit_isotonic, fit_platt
from fbeta._calibrate.curves import pool_violators
from fbeta._calibrate.sample import Sample
from tests.calibrate import twins


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4), st.integers(4, 9)), min_size=1))
def test_blocks_are_scipys_in_each_column(entries):
    columns, found, size = np.array(sorted(entries, key=lambda entry: entry[0]), float).T
    is_start = np.empty(len(size), bool)
    pool_violators(found.copy(), size.copy(), columns.astype(np.int32), 1e-12, is_start)
    blocks = is_start.cumsum() - 1
    rates = (np.bincount(blocks, found) / np.bincount(blocks, size))[blocks]
    for own in columns == np.unique(columns)[:, None]:
        assert_allclose(rates[own], twins.isotonic_rates(found[own], size[own]), atol=1e-12)


def test_each_column_gets_the_curves_that_it_would_alone(rng):
    columns = rng.choice(6, 3000, p=[0.4, 0.3, 0.2, 0.09, 0.008, 0.002]).astype(np.int32)
    scores = rng.normal(size=3000).round(2) * 10.0**columns
    y = rng.random(3000) < np.where(scores > 0, 0.9, 0.1 * (columns % 2))
    both = Sample.of(scores, rng.integers(1, 4, 3000).astype(float), y, columns, 6)

    def links(part):
        platt = fit_platt(part)
        return platt, fit_isotonic(part, platt)

    for column in range(6):
        own = columns == column
        alone = links(both.only(np.arange(6) == column))
        for found, expected in zip(links(both), alone, strict=True):
            log_odds = expected.link(0)(scores[own])
            assert_allclose(found(scores[own], columns[own]), log_odds, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bins_cost_no_accuracy(rng, monkeypatch, form):
    scores = rng.normal(size=(1500, 150))
    proba = special.expit(scores * rng.uniform(1, 3, 150) - rng.uniform(0, 5, 150))
    y = rng.random(proba.shape) < proba
    scores[:, :3] *= [1e-3, 1e3, 1]
    scores[0, 2] = -1e9
    scores[:, 3:6] *= rng.random((1500, 3)) < [0, 0.001, 0.1]
    stored = scores != 0

    def error():
        found = fbeta.calibrate(y, form(scores), logits=True).predict(scores)
        return np.abs(found - proba).mean(where=stored)

    binned = error()
    monkeypatch.setattr(sample, "is_worth_binning", lambda items, count: False)
    assert binned == pytest.approx(error(), rel=0.05)
    assert binned != error()
