import pytest

from fbeta._assess.evaluate import Recommendation


@pytest.fixture
def recommend(monkeypatch):
    """Make `evaluate` recommend the given approach, whatever the scores say."""

    def force(approach):
        verdict = Recommendation(approach, "For the test.", decisive=True)
        monkeypatch.setattr("fbeta._assess.evaluate.recommend", lambda *_, **__: verdict)

    return force
