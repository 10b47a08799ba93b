import base64
import io
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy import sparse, stats

import fbeta
from fbeta._assess.report import evaluate_with_report
from fbeta._core.measures import Costs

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

    @property
    def text(self):
        return " ".join("".join(self.texts).split())

    @property
    def counts(self):
        """The estimate and the limits of each count that the page opens with."""
        card = r"<div>([\w ]+) <b>(\S+)</b> <small>likely (\S+) <span[^>]*>to ([\d,.]+)<"
        found = re.findall(card, self.html)
        return {name: [float(n.replace(",", "")) for n in numbers] for name, *numbers in found}

    @property
    def menu(self):
        """Each other cut's threshold, its note, and its counts."""
        for row in re.findall(r"<td>Score at \w+ (.*?)</tr>", self.html, re.DOTALL):
            cut, note = re.match(r"([\d.e-]+)(?: <small>(.*?)</small>)?", row).groups()
            counts = re.findall(r"<td>([\d,]+) <small>", row)
            yield float(cut), note, [int(count.replace(",", "")) for count in counts]

    def images(self, kind):
        own = [each for each in self.addresses if each.startswith(f"data:image/{kind}")]
        return [base64.b64decode(address.partition(",")[2]) for address in own]


def report(y, p, labels=None, title="scores.csv", **keywords):
    keywords = {"zero_division": 0, "cv": 2} | keywords
    evaluation, html = evaluate_with_report(y, p, title=title, labels=labels, **keywords)
    return Page(html, evaluation)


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
    assert f"hold about {y.sum() + 2} positives" in page.text
    assert f"its score is at least {found.rule.threshold}." in page.text
    assert repr(found) == repr(fbeta.evaluate(y, p, missed_positives=2, zero_division=0, cv=2))

    def score_at(cut):
        return fbeta.score(y, p >= cut, missed_positives=2)

    low, high = map(float, re.search(r"threshold from (\S+) to (\S+) is", page.html).groups())
    within = [score_at(cut) for cut in p[(p >= low) & (p <= high)]]
    assert max(within) == max(map(score_at, p))
    assert min(within) >= max(within) - 0.01


def outcomes(y, selected, weights=1):
    marks = [selected, selected & y, selected & ~y, y & ~selected]
    return [round(float(np.sum(weights * each))) for each in marks]


@pytest.mark.parametrize("lower_is_positive", [False, True])
@pytest.mark.parametrize(
    ("shape", "sets"),
    [(300, {}), ((100, 3), {"average": "macro"}), ((100, 3), {"average": "samples"})],
)
def test_the_counts_are_those_of_the_pool(rng, recommend, shape, sets, lower_is_positive):
    recommend("empirical")
    y, p = draw(rng, shape)
    weights = rng.integers(1, 50, len(y))
    scores = 1 - p if lower_is_positive else p
    page = report(y, scores, sample_weight=weights, lower_is_positive=lower_is_positive, **sets)
    by_item = weights.reshape(-1, *[1] * (y.ndim - 1))
    own = outcomes(y, page.evaluation.rule.predict(scores), by_item)
    (selected, caught, false_alarms, missed), low, high = np.transpose([*page.counts.values()])
    assert selected == own[0] == caught + false_alarms
    assert caught + missed == np.sum(by_item * y)
    assert caught <= own[1]
    assert np.all((low < own) & (own < high))
    assert f"Only {len(y)} rows were labelled" in page.text
    assert f"For every {weights.sum():,} new rows" in page.text

    menu = list(page.menu)
    assert menu[0][2][0] < selected < menu[-1][2][0]
    for cut, _, counts in menu:
        assert counts == outcomes(y, scores <= cut if lower_is_positive else scores >= cut, by_item)


def test_a_rule_that_fits_noise_is_not_flattered(rng, recommend):
    recommend("empirical")
    y = rng.random((40, 60)) < 0.1
    p = rng.random(y.shape)
    with warnings.catch_warnings(action="ignore"):
        page = report(y, p, average="macro", lower_is_positive=False)
    selected, caught, _, _ = outcomes(y, page.evaluation.rule.predict(p))
    assert caught / selected > 0.15
    assert page.counts["Caught"][0] / selected == pytest.approx(0.1, abs=0.03)


def test_rare_outcomes_have_the_limits_of_poisson(recommend):
    recommend("default")
    rows = np.arange(2000)
    page = report(rows < 12, np.where(rows < 10, 0.9, 0.1))
    for name, count in {"Caught": 10, "False alarms": 0, "Missed": 2}.items():
        limits = stats.chi2.ppf([0.025, 0.975], [2 * count or 1e-9, 2 * count + 2]) / 2
        assert page.counts[name] == [count, *limits.round()]


def test_the_cost_has_the_range_of_its_errors(rng):
    page = report(*draw(rng, 200), metric=Costs(false_positive=1, false_negative=4))
    expected = np.add(page.counts["False alarms"], np.multiply(4, page.counts["Missed"]))
    stated = re.search(r"cost about (\d+) \(likely (\d+) to (\d+)\)", page.text).groups()
    assert list(map(int, stated)) == pytest.approx(expected, abs=3)  # Each count is rounded.


def test_void_rows_are_not_among_those_that_it_speaks_of(rng):
    y, p = draw(rng, 200)
    page = report(np.where(np.arange(200) < 50, -1, y), p, ignore_index=-1)
    assert f"150 new rows like these, which hold about {y[50:].sum()} positives" in page.text


def test_copies_of_a_row_are_no_further_evidence(rng, recommend):
    recommend("default")
    y, p = draw(rng, 200)
    once = report(y, p).counts["Missed"]
    copies = report(y.repeat(10), p.repeat(10), groups=np.arange(2000) // 10).counts["Missed"]
    assert copies == pytest.approx(10 * np.array(once), abs=5)


@pytest.mark.parametrize("confidence", [None, 0.9])
def test_floors_are_stated_and_only_allowed_cuts_are_near_the_best(rng, confidence):
    y, p = draw(rng, 1000)
    page = report(y, p, metric="recall", min_precision=0.6, confidence=confidence)
    assert "at least 60% of the selected items are positive" in page.text
    assert ("90% sure to meet this" if confidence else "may fall short") in page.text
    assert b"Precision floor" in page.images("svg")[0]
    low, high = map(float, re.search(r"threshold from (\S+) to (\S+) keeps", page.html).groups())
    assert low <= page.evaluation.rule.threshold <= high
    assert y[p >= low].mean() >= 0.6
    assert [note is None for _, note, _ in page.menu] == [cut > low for cut, _, _ in page.menu]
    for cut, note, _ in page.menu:
        assert ("breaks" in (note or "")) == (y[p >= cut].mean() < 0.6)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"metric": "precision", "min_recall": 0.5}, "at least 50% of the positives are caught"),
        ({"metric": "mcc", "max_rate": 0.2}, "at most 20% of all items are selected"),
        ({"beta": 2}, "avoids misses more than false alarms"),
        ({"metric": Costs(false_positive=1, false_negative=4)}, "costs 1 and a miss 4"),
        ({"by": np.arange(200) // 5, "max_items": 1}, "A set is the rows with the same key"),
    ],
)
def test_the_aim_is_put_into_words(rng, keywords, words):
    page = report(*draw(rng, 200), **keywords)
    assert words in page.text
    assert not re.search(r"None|\binf\b|nan", page.text)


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
    assert page.column("Positives") == dict(zip(names[:2], y.sum(axis=0), strict=False))


def test_entities_are_counted_whole(rng, recommend):
    recommend("empirical")
    tags = ["O", "B-PER", "I-PER"]
    y = np.tile([0, 1, 2, 2, 0, 0], (40, 1))
    logits = rng.normal(size=(40, 6, 3)) + 2 * np.eye(3)[y]
    page = report(y, logits, classes=tags, class_axis=-1, logits=True, average="micro", spans=True)
    assert "240 new words like these, which hold about 40 positives" in page.text
    assert page.counts["Selected"][0] == np.sum(page.evaluation.rule.predict(logits) == 1)
    assert page.column("Positives") == {"PER": 40}


def test_a_matching_is_set_beside_bolder_and_more_cautious_ones(rng, recommend):
    recommend("empirical")
    left, right = np.divmod(np.arange(400), 20)
    y = (left == right) & (left < 14)
    scores = rng.normal(2.5 * y)
    page = report(y, scores, at_most_one=(left, right))
    selected = page.evaluation.rule.predict(scores, at_most_one=(left, right))
    assert page.counts["Selected"][0] == selected.sum()
    assert "tuned with --beta 0.5" in page.text
    assert not list(page.menu)


def test_rivals_are_explained_and_the_scores_of_pairs_are_no_probabilities(rng, recommend):
    recommend("empirical")
    left, right = np.divmod(np.arange(400), 20)
    y = left == right
    similarities = rng.uniform(0.3, 0.7, 400) + 0.3 * y
    page = report(y, similarities, at_most_one=(left, right), pair_keys=["offer", "product"])
    assert "Pairs that share their “offer” or their “product” are rivals" in page.text
    assert "calibrat" not in (page.text + repr(page.evaluation)).lower()


def test_the_total_does_not_hide_a_label_that_is_mostly_missed(recommend):
    recommend("default")
    rows = np.arange(200)[:, None]
    y = rows < [100, 20, 40, 0]
    p = np.where(rows < [90, 5, 20, 0], 0.9, 0.1)
    page = report(y, p, ["cat", "lynx", "dog", "yeti"], average="macro")
    assert "90% of the 100 that are “cat”, and 25% of the 20 that are “lynx”." in page.text


def test_exclusive_classes_have_no_threshold(rng):
    p = rng.dirichlet([1, 1, 1], 60)
    y = np.array([rng.choice(list("abc"), p=row) for row in p])
    page = report(y, p, average="macro", class_axis=1, classes=list("abc"))
    assert "Threshold" not in page.html
    assert list(page.counts) == ["Right", "Wrong"]
    assert page.counts["Right"][0] + page.counts["Wrong"][0] == 60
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
    assert page.counts["Selected"][0] == page.evaluation.rule.predict(p).sum()
    assert not re.search(r"None|\binf\b|nan", " ".join(page.texts))
    assert not re.search(r"[a-z]\.[A-Z]", page.text)  # Sentences have a space between them.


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
