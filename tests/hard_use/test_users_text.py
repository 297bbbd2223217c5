"""Names and labels that look like HTML or like formulas stay text in what jvo writes."""

import csv
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jvo
from jvo.report import page, scores
from jvo.report.spreadsheet import guard_formula, unguard_formula
from jvo.report.training import training_report
from jvo.tasks.keypoints.fashion_csv import format_csv, read_csv
from jvo.tasks.keypoints.labels import Instance, Photo
from jvo.tasks.keypoints.skeleton import make_skeleton
from jvo.tasks.watershed import exports, predict
from jvo.tasks.watershed.pages import Detections
from jvo.trajectory import Trajectory, evaluate

MARKUP = "\"'></title></pre><script>alert(1)</script><img src=x onerror=y> &amp; $\\x{$"
FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(1)", "'=1", '"=1"', "a;=1+1", "a\t=1+1", "a\n=1+1", "a; @b"]
PIXELS = np.zeros((2, 2, 3), np.uint8)
PATH = Trajectory(np.eye(4) + np.arange(5)[:, None, None] * np.eye(4, k=3), np.arange(5.0))


def shown(document):
    """What a browser shows as text, once it is clear that the page has only jvo's own elements."""
    parser, texts, elements = HTMLParser(), [], []
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(document)
    for tag, attributes in elements:
        assert tag != "script" and attributes.keys() <= {"lang", "charset", "name", "content", "alt", "src"}
        assert attributes.get("src", "data:").startswith("data:")
    return "".join(texts)


def formulas_in(text):
    """A spreadsheet divides cells by its user's locale, whatever the file meant."""
    tables = (csv.reader(io.StringIO(text), delimiter=mark) for mark in ",;\t")
    return [cell for rows in tables for row in rows for cell in row if re.match(r"\s*[=+@-]", cell)]


def test_every_block_of_a_page_keeps_text():
    blocks = [build(MARKUP) for build in (page.heading, page.paragraph, page.preformatted)]
    blocks += [page.table([MARKUP], [[MARKUP]]), page.picture(PIXELS, MARKUP)]
    assert shown(page.page(MARKUP, blocks)).count(MARKUP) == 8


def test_only_the_page_module_writes_html():
    """A page takes only `Html` blocks, as mypy checks, so the test above holds for every report."""
    markup = re.compile(r"\bHtml\(|</?(html|body|h\d|p|div|span|table|tr|td|img|a|svg)[ >]")
    writers = [
        path.name for path in Path(jvo.__file__).parent.rglob("*.py") if markup.search(path.read_text())
    ]
    assert writers == ["page.py"]


def test_a_training_report_keeps_text():
    rows = [{"step": 1, "split": MARKUP, "loss": 1.0, MARKUP: 1.0}]
    report = training_report(MARKUP, 1, rows, {MARKUP: 1}, {MARKUP: {MARKUP: 2}}, {MARKUP: PIXELS}, MARKUP)
    assert shown(report).count(MARKUP) == 6


def test_detections_keep_text(tmp_path):
    found = Detections(np.array([[0.0, 0, 2, 2]] * 2), np.array([1, 2]), np.ones(2))
    pages = [exports.Detected(name, name, (4, 4), found) for name in FORMULAS]
    predict._write(tmp_path, [MARKUP, "=../../1"], pages, [page.picture(PIXELS, MARKUP)], MARKUP)
    assert shown((tmp_path / "report.html").read_text()).count(MARKUP) == 3
    lists = [path.read_text() for path in (tmp_path / "detections").iterdir()]
    assert [len(text.splitlines()) for text in lists] == [len(pages)] * 2 and formulas_in(
        "".join(lists)
    ) == []


@given(st.text("=+-@'\" \t\n\r;a\xa0"))
def test_the_guard_leaves_no_formula_and_can_be_undone(name):
    csv.writer(text := io.StringIO(newline=None), quoting=csv.QUOTE_ALL).writerow(["a", guard_formula(name)])
    assert formulas_in(text.getvalue()) == []
    assert unguard_formula(guard_formula(name)) == name


@pytest.mark.parametrize("name", ["a-b.png", "it's", "'a", "a; b", "a=b"])
def test_the_guard_leaves_other_names_alone(name):
    assert guard_formula(name) == name == unguard_formula(name)


def test_the_scores_of_trajectories_hold_no_formula():
    text = scores.as_csv(dict.fromkeys(FORMULAS, evaluate(PATH, PATH, align="none")))
    assert formulas_in(text) == []
    assert [unguard_formula(row[0]) for row in csv.reader(io.StringIO(text))][1:] == FORMULAS


def test_keypoints_hold_no_formula_and_read_back(tmp_path):
    names = [name for name in FORMULAS if "\n" not in name]
    skeleton = make_skeleton({"landmarks": names, "categories": [{"name": name} for name in names]}, "")
    points, visible = np.ones((len(names), 2)), np.ones(len(names), int)
    instances = [
        Instance(Photo(tmp_path / name, name, 1), i, points, visible) for i, name in enumerate(names)
    ]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "a.csv").write_text(text := format_csv(skeleton, instances))
    assert formulas_in(text) == []
    read = read_csv(tmp_path / "a.csv", skeleton).instances
    assert [(x.photo.name, x.category) for x in read] == [(name, i) for i, name in enumerate(names)]
