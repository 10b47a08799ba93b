"""Signs as word processors and locales write them."""

from tests.io.helpers import scores


def test_a_typographic_minus_keeps_its_sign():
    assert scores("score\n\u22121.5\n2.5\n").values.tolist() == [-1.5, 2.5]
