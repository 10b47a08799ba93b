import base64
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy import sparse

import fbeta
from fbeta._assess.report import render_report

# The colours of a negative, a positive and a void pixel.
COLOURS = to_rgba_array(["#1b2129", "#ffc20a", "#ffffff"])


class Page(HTMLParser):
    def __init__(self, html, evaluation):
        super().__init__()
        self.html, self.evaluation = html, evaluation
        self.tags, self.addresses, self.texts, self._rows = set(), [], [], []
        self._is_in_cell = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        self._is_in_cell = tag in ("td", "th")
        if tag == "table":
            self._rows = []
        elif tag == "tr":
            self._rows.append([])

    def handle_endtag(self, tag):
        self._is_in_cell = False

    def handle_data(self, data):
        self.texts.append(data)
        if self._is_in_cell:
            self._rows[-1].append(data)

    def column(self, heading):
        """Each label's figure in the last table."""
        header, *rows = self._rows
        return {row[0]: float(row[header.index(heading)]) for row in rows}

    def images(self, kind):
        own = [each for each in self.addresses if each.startswith(f"data:image/{kind}")]
        return [base64.b64decode(address.partition(",")[2]) for address in own]


def report(y, p, labels=None, title="scores.csv", **keywords):
    keywords = {"zero_division": 0, "cv": 2} | keywords
    evaluation = fbeta.evaluate(y, p, **keywords)
    return Page(render_report(title, evaluation, y, p, labels=labels, **keywords), evaluation)


def draw(rng, shape):
    p = rng.beta(0.7, 1.5, shape)
    return rng.random(shape) < p, p


def printed(expected):
    return pytest.approx(expected, abs=5.1e-4)


def test_one_page_with_everything_in_it(rng):
    y, p = draw(rng, 300)
    p = p.round(3)
    page = report(y, p, missed_positives=2)
    found = page.evaluation
    assert found.reason in page.texts
    assert {f"{score.estimate:.3f}" for score in found.held_out.values()} <= set(page.texts)
    assert "script" not in page.tags
    assert not re.search(r"https?:|url\(|@import", page.html)
    assert all(address.startswith("data:") for address in page.addresses)
    assert [ElementTree.fromstring(image).tag[-3:] for image in page.images("svg")] == ["svg"] * 2
    assert page.column("Positives") == {"All items": y.sum() + 2}
    assert page.column("F1") == printed({"All items": found.rule.tuning_score})

    def score_at(cut):
        return fbeta.score(y, p >= cut, missed_positives=2)

    low, high = map(float, re.search(r"threshold from (\S+) to (\S+) is", page.html).groups())
    within = [score_at(cut) for cut in p[(p >= low) & (p <= high)]]
    assert min(within) >= max(within) - 0.01 > score_at(p[p < low].max())


@pytest.mark.parametrize(
    ("average", "kind"),
    [("macro", np.array), ("weighted", np.array), ("samples", sparse.csr_array)],
)
def test_names_stay_text_and_rare_labels_give_way(rng, monkeypatch, recommend, average, kind):
    monkeypatch.setattr("fbeta._assess.report_page._MOST_LABELS", 2)
    recommend("empirical")
    y, p = draw(rng, (60, 3))
    y[5:, 2] = False
    names = ["<script>alert(1)</script>", r"$\frac$ & {{ x }}", "rare"]
    page = report(kind(y), kind(p), names, title="<b>.csv", average=average)
    assert "F1 report: <b>.csv" in page.texts
    assert "script" not in page.tags
    assert "the 2 labels with the most positives" in page.html
    scores = fbeta.set_scores(y, page.evaluation.rule.predict(p), average="macro", zero_division=0)
    assert page.column("F1") == printed(dict(zip(names[:2], scores[:2], strict=True)))


def test_exclusive_classes_have_no_threshold(rng):
    p = rng.dirichlet([1, 1, 1], 60)
    y = np.array([rng.choice(list("abc"), p=row) for row in p])
    page = report(y, p, average="macro", class_axis=1, classes=list("abc"))
    assert "Threshold" not in page.html
    assert page.column("Positives") == {name: sum(y == name) for name in "abc"}


@pytest.mark.parametrize("lower_is_positive", [False, True])
def test_cases_are_shown_from_the_best_to_the_worst(rng, recommend, lower_is_positive):
    recommend("empirical")
    y, p = draw(rng, (9, 3, 4, 5))
    y = np.where(rng.random(y.shape) < 0.1, 255, y)
    p *= 0.7
    scores = 1 - p if lower_is_positive else p
    sets = {"axis": (1, 2, 3), "ignore_index": 255}
    page = report(y, scores, **sets, lower_is_positive=lower_is_positive)
    masks = [p >= 0.5, page.evaluation.rule.predict(scores) > 0]
    plain, tuned = (fbeta.set_scores(y, mask, zero_division=0, **sets) for mask in masks)
    order = np.argsort(tuned - plain)[[8, 4, 0]]
    assert [text for text in page.texts if text.startswith("Case ")] == [f"Case {n}" for n in order]
    captions = list(map(float, re.findall(r": F1 (\S+)</figcaption>", page.html)))
    assert captions == printed(np.column_stack([plain, tuned])[order].ravel())

    slices = [int(number) - 1 for number in re.findall(r"slice (\d) of 3", page.html)]
    pictures = iter(page.images("png"))
    for row, at in zip(order, slices, strict=True):
        differences = (masks[0][row] != masks[1][row]).sum(axis=(1, 2))
        assert differences[at] == differences.max()
        for labels in (np.minimum(y, 2), *masks):
            picture = imread(io.BytesIO(next(pictures)))
            np.testing.assert_allclose(picture, COLOURS[labels[row, at].astype(int)], atol=0.01)


@pytest.mark.parametrize("approach", ["top_k", "stacked", "expected", "decide_calibrated"])
def test_rules_without_a_threshold_of_their_own(rng, recommend, approach):
    recommend(approach)
    y, p = draw(rng, (40, 3))
    page = report(y, p, average="samples")
    scores = fbeta.set_scores(y, page.evaluation.rule.predict(p), average="macro", zero_division=0)
    assert page.column("F1") == printed(dict(zip("012", scores, strict=True)))
    assert not re.search(r"None|\binf\b|nan", " ".join(page.texts))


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
