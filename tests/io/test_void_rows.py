"""A void class skips its whole row, as if neither file had it."""

import pytest

from tests.io.helpers import save

PAIRS = "group,item,selected\nq,a,1\nq,b,0\nr,a,1\nr,b,1\n"


@pytest.mark.parametrize("sets", ["", "--by group", "--average micro"])
@pytest.mark.parametrize("lines", ["s,b,1\n", "s,a,1\ns,b,1\n", ""])
def test_a_void_group_of_a_long_table(run, sets, lines):
    save("s.csv", PAIRS + lines)
    save("t.csv", "group,labels\nq,a\nr,b\ns,skip\n")
    found = run(f"score s.csv --truth t.csv --ignore-index skip {sets} --json").json
    # The group q is right, and r has one true and one false positive.
    assert found["score"] == pytest.approx((1 + 2 / 3) / 2 if "--by" in sets else 4 / 5)


@pytest.mark.parametrize("cell", ["skip", "['skip']"])
def test_a_void_row_among_lists(run, cell):
    lists = ["a", "b"] if cell == "skip" else ["['a']", "['b']"]
    save("s.csv", "id,labels\nq,a\nr,a b\ns,a b\n")
    save("t.csv", f"id,labels\nq,{lists[0]}\nr,{lists[1]}\ns,{cell}\n")
    found = run("score s.csv --truth t.csv --ignore-index skip --average micro --json").json
    assert found["score"] == pytest.approx(4 / 5)


def test_a_void_row_beside_a_label_for_nothing(run):
    save("s.csv", "id,labels\nq,a\nr,a b\ns,b\n")
    save("t.csv", "id,labels\nq,a\nr,b\ns,skip\n")
    found = run("score s.csv --truth t.csv --ignore-index skip --none-label None --json").json
    assert found["score"] == pytest.approx((1 + 2 / 3) / 2)


def test_a_void_row_makes_no_class_true(run):
    save("s.csv", "label,prob_a,prob_b\nb,0.2,0.8\nb,0.4,0.6\nskip,0.7,0.3\n")
    found = run("calibrate s.csv --ignore-index skip --class-axis 1 -o c.json --json").json
    assert "s.csv: never true: 'a'" in found["notes"]
