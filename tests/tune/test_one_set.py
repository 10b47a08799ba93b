"""Two plain vectors take a short way, which must give what the general way gives."""

import numpy as np
import pandas as pd
import pytest

import fbeta
from fbeta._data.arguments import Arguments
from fbeta._tune.tune import plain_rule

RNG = np.random.default_rng(0)
SCORES = RNG.beta(0.3, 2.7, 1000)
TRUTH = RNG.random(1000) < SCORES
LABELS = [TRUTH, TRUTH.astype(int), TRUTH.astype(float), 2 * TRUTH - 1, TRUTH * np.uint8(255)]


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("scores", [SCORES, SCORES.astype(np.float32), 40 * SCORES - 9])
@pytest.mark.parametrize("options", [{}, {"beta": 2, "threads": 1}, {"metric": "jaccard"}])
def test_it_gives_the_rule_of_the_general_way(labels, scores, options):
    short = plain_rule(labels, scores, Arguments(**options))
    general = fbeta.tune(labels.tolist(), scores, **options)
    assert repr(vars(short)) == repr(vars(general))


@pytest.mark.parametrize("size", [12, 100, 1000])
@pytest.mark.parametrize("labels", LABELS)
def test_short_vectors_and_series_take_it_too(labels, size):
    index = np.arange(size)[::-1]
    y, p = pd.Series(labels[:size], index), pd.Series(SCORES[:size], index, name="score")
    general = fbeta.tune(y.tolist(), p.tolist())
    for pair in (y, p), (y.to_numpy(), p), (y.to_numpy(), p.to_numpy()):
        assert repr(vars(plain_rule(*pair, Arguments()))) == repr(vars(general))


@pytest.mark.parametrize(
    "name", sorted(set(Arguments._fields) - {"beta", "metric", "zero_division", "threads"})
)
def test_any_other_keyword_takes_the_general_way(name):
    assert plain_rule(TRUTH, SCORES, Arguments(**{name: object()})) is None


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        (TRUTH, np.append(SCORES[1:], np.nan), {}, r"scores\[999\]"),
        (np.append(TRUTH[1:], 2), SCORES, {}, r"y_true\[999\]"),
        (np.append(TRUTH[1:], np.nan), SCORES, {}, "missing label"),
        (TRUTH, np.ma.masked_greater(SCORES, 0.5), {}, "masked"),
        (pd.Series(TRUTH), pd.Series(SCORES)[::-1], {}, "different pandas indexes"),
        (pd.Series([None, *TRUTH[1:]], dtype="boolean"), SCORES, {}, "missing label"),
        (TRUTH, SCORES, {"threads": 0}, "threads"),
    ],
)
def test_bad_input_is_still_refused(labels, scores, options, message):
    with pytest.raises(ValueError, match=message):
        fbeta.tune(labels, scores, **options)
