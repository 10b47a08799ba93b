"""What users pickled with each release opens, and answers as it did."""

import json
import pickle

import pytest

from tests.released.stored import HERE, use

pytestmark = pytest.mark.digits

RECORDED = [
    pytest.param(record.stem, name, answer, id=f"{record.stem}/{name}")
    for record in sorted(HERE.glob("pickles*.json"))
    for name, answer in json.loads(record.read_text()).items()
]


def assert_holds(found, recorded, where=""):
    """The values are the same, though a result may have gained fields."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert key in found, where
            assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for index, pair in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-7, abs=1e-12, nan_ok=True), where
    else:
        assert found == recorded, where


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(("folder", "name", "recorded"), RECORDED)
def test_a_pickle_answers_as_it_did(folder, name, recorded):
    if name.startswith("classifier"):  # It holds a model of scikit-learn, which must be as new.
        pytest.importorskip("sklearn", minversion="1.9")
    thing = pickle.loads((HERE / folder / f"{name.replace(' ', '_')}.pickle").read_bytes())
    assert_holds(use(name, thing), recorded)
    assert_holds(use(name, pickle.loads(pickle.dumps(thing))), recorded)
    assert repr(thing)
