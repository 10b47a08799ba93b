import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import fbeta
from fbeta._assess import report_page as findings
from fbeta._assess.recommendation import Recommendation
from fbeta._assess.report_page import render
from fbeta._data.arguments import Arguments


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def report(y, p, labels=None, title="scores.csv", **keywords):
    keywords = {"zero_division": 0, "logits": False} | keywords
    evaluation = fbeta.evaluate(y, p, cv=2, **keywords)
    found = findings.gather_findings(evaluation, y, p, labels, Arguments(**keywords))
    return render(title, evaluation, found, 2), found, evaluation


def draw(rng, shape):
    p = rng.beta(0.7, 1.5, shape)
    return rng.random(shape) < p, p


def test_one_page_with_everything_in_it(rng):
    y, p = draw(rng, 300)
    text, found, evaluation = report(y, p, missed_positives=2)
    page = Page(text)
    assert evaluation.reason in page.texts
    assert {f"{score.estimate:.3f}" for score in evaluation.held_out.values()} <= set(page.texts)
    assert "script" not in page.tags
    assert not re.search(r"https?:|url\(|@import", text)
    assert all(address.startswith("data:") for address in page.addresses)
    images = [base64.b64decode(address.partition(",")[2]) for address in page.addresses[1:]]
    assert [ElementTree.fromstring(image).tag[-3:] for image in images] == ["svg", "svg"]
    (row,) = found.labels
    assert (row.positives, row.score) == pytest.approx((y.sum() + 2, found.rule.tuning_score))
    low, high = found.near_best
    within = [fbeta.score(y, p >= cut, missed_positives=2) for cut in p[(p >= low) & (p <= high)]]
    assert (
        min(within)
        >= max(within) - 0.01
        > fbeta.score(y, p >= p[p < low].max(), missed_positives=2)
    )


@pytest.mark.parametrize(
    ("average", "kind"),
    [("macro", np.array), ("weighted", np.array), ("samples", sparse.csr_array)],
)
def test_names_stay_text_and_rare_labels_give_way(rng, monkeypatch, average, kind):
    monkeypatch.setattr(findings, "MOST_LABELS", 2)
    y, p = draw(rng, (60, 3))
    y[5:, 2] = False
    names = ["<script>alert(1)</script>", r"$\frac$ & {{ x }}", "rare"]
    text, found, _ = report(kind(y), kind(p), names, title="<b>.csv", average=average)
    page = Page(text)
    assert {*names[:2], "F1 report: <b>.csv"} <= set(page.texts)
    assert "script" not in page.tags
    assert "rare" not in page.texts
    assert "the 2 labels with the most positives" in text
    scores = fbeta.set_scores(y, found.rule.predict(p), average="macro", zero_division=0)
    assert {row.name: row.score for row in found.labels} == dict(
        zip(names, scores[:2], strict=False)
    )


def test_exclusive_classes_have_no_threshold(rng):
    p = rng.dirichlet([1, 1, 1], 60)
    y = np.array([rng.choice(list("abc"), p=row) for row in p])
    text, found, _ = report(y, p, average="macro", class_axis=1, classes=list("abc"))
    assert "Threshold" not in text
    assert {row.name: row.positives for row in found.labels} == {c: sum(y == c) for c in "abc"}


def test_cases_are_shown_from_the_best_to_the_worst(rng):
    y, p = draw(rng, (9, 3, 4, 5))
    y = np.where(rng.random(y.shape) < 0.1, 255, y)
    sets = {"axis": (1, 2, 3), "ignore_index": 255}
    text, found, _ = report(y, p / 2, **sets)
    masks = [p / 2 >= 0.5, found.rule.predict(p / 2)]
    plain, tuned = (fbeta.set_scores(y, mask, zero_division=0, **sets) for mask in masks)
    order = np.argsort(tuned - plain)[[8, 4, 0]]
    assert [case.name for case in found.gallery.cases] == [f"Case {row}" for row in order]
    for case, row in zip(found.gallery.cases, order, strict=True):
        at = int(case.place.removesuffix(" of 3")) - 1
        differences = (masks[0][row] != masks[1][row]).sum(axis=(1, 2))
        assert differences[at] == differences.max()
        pictures = [np.where(y == 255, -1, y)[row, at], *(mask[row, at] for mask in masks)]
        assert np.array_equal([panel.picture for panel in case.panels], pictures)
        assert [panel.score for panel in case.panels[1:]] == pytest.approx([plain[row], tuned[row]])
    assert text.count("data:image/png") == 9


@pytest.mark.parametrize("approach", ["top_k", "stacked", "expected", "decide_calibrated"])
def test_rules_without_a_threshold_of_their_own(rng, monkeypatch, approach):
    verdict = Recommendation(approach, "Because.", decisive=True)
    monkeypatch.setattr("fbeta._assess.evaluate.recommend", lambda *_, **__: verdict)
    y, p = draw(rng, (40, 3))
    text, found, evaluation = report(y, p, average="samples")
    scores = fbeta.set_scores(y, evaluation.rule.predict(p), average="macro", zero_division=0)
    assert {row.name: row.score for row in found.labels} == dict(zip("012", scores, strict=True))
    assert not re.search(r"None|\binf\b|nan", " ".join(Page(text).texts))


def test_a_long_curve_is_drawn_with_few_points_and_its_best(rng):
    curve = fbeta.curve(*draw(rng, 20_000))
    axes = curve.plot(Figure().subplots())
    assert [text.get_text() for text in axes.get_legend().texts] == ["Score", "Precision", "Recall"]
    for line, values in zip(axes.lines, (curve.score, curve.precision, curve.recall), strict=False):
        at = np.searchsorted(-curve.thresholds, -line.get_xdata())
        np.testing.assert_array_equal(line.get_ydata(), values[at])
    assert 300 < len(axes.lines[0].get_xdata()) <= 601
    assert axes.lines[0].get_ydata().max() == curve.score.max()


def test_plot_makes_its_own_figure_even_for_no_positives():
    mpl.use("agg")
    from matplotlib import pyplot

    axes = fbeta.curve([0, 0], [0.1, 0.2], zero_division=1).plot()
    assert axes.lines[0].get_ydata().tolist() == [0, 0]
    pyplot.close(axes.figure)
