import base64
import re
import shutil
from html import unescape
from xml.etree import ElementTree

import pytest
from report.specimens import FORMULAS, HOSTILE_LEVELS, data, specimen

import regsel_formula as rs
from regsel_formula.models import margins
from regsel_formula.report.plots import canvas

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def words(html):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL)).split()


@pytest.mark.parametrize("name", FORMULAS)
def test_a_notebook_shows_what_the_summary_says(name, monkeypatch):
    monkeypatch.setattr("regsel_formula.report.text._WIDTH", 1000)
    result = specimen(name)

    for part in filter(
        None, [result, getattr(result, "validation", None), getattr(result, "stability", None)]
    ):
        without_rules = re.sub(r"(?m)^=+$", "", part.summary())
        assert words(part._repr_html_()) == without_rules.split()


def test_a_notebook_neither_runs_nor_typesets_names():
    html = specimen("names")._repr_html_()

    assert "<script" not in html and "<img" not in html
    assert re.match(r'<div class="[^"]*tex2jax_ignore mathjax_ignore', html)


def test_each_picture_follows_its_own_table(tmp_path, monkeypatch):
    monkeypatch.setattr(canvas, "svg", lambda panel: b"")
    formula = (
        "y ~ x + z + noise | select(AICc, method=forward) | select(BIC, method=forward) | validate(folds=3)"
    )

    rs.fit(formula, data()).report(tmp_path / "r.html")

    found = re.findall(r'<h2>(\w+)|alt="([^"]*)', (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert ["".join(pair) for pair in found] == [
        *("Selection", "Forward selection by AICc", "Selection", "Forward selection by BIC"),
        *(
            "Chosen",
            "Coefficients",
            "Effect of x",
            "Effect of z",
            "Residuals",
            "Normal quantiles",
            "Spread",
            "Influence",
        ),
        *("Validation", "60 held-out predictions", "Error on the held-out rows", "How"),
    ]


def test_a_picture_too_large_to_compute_does_not_cost_the_report(tmp_path, monkeypatch):
    result = rs.fit("y ~ x + z | where(row < 3)", data())
    monkeypatch.setattr(margins, "_MOST_CELLS", 1)

    result.report(tmp_path / "r.html")

    assert "Effect of x is not drawn" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_an_interrupted_report_leaves_the_earlier_one(tmp_path, monkeypatch):
    def interrupt(panel):
        raise KeyboardInterrupt

    (tmp_path / "r.html").write_text("earlier")
    monkeypatch.setattr(canvas, "svg", interrupt)

    with pytest.raises(KeyboardInterrupt):
        specimen("steps").report(tmp_path / "r.html")

    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    specimen("names").report(path, title="</title><script>alert(2)</script>")
    return path


def test_names_stay_text_in_a_reports_pictures(report):
    pictures = re.findall(r"svg\+xml;base64,([^\"]*)", report.read_text(encoding="utf-8"))

    texts = {text for svg in pictures for text in ElementTree.fromstring(base64.b64decode(svg)).itertext()}

    assert {"$x$", "$y$", "=cmd()", "_血压", "<script>alert(1)</script>"} <= texts


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_a_browser_shows_the_report_wide_and_narrow_from_one_file(report):
    playwright = pytest.importorskip("playwright.sync_api")
    requests, dialogs = [], []

    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as b,
    ):
        page = b.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.goto(report.as_uri())

        assert page.title() == page.inner_text("h1") == "</title><script>alert(2)</script>"
        assert page.locator("script, [onerror]").count() == 0
        assert set(HOSTILE_LEVELS) <= set(page.locator(".means td").all_inner_texts())
        for width, in_a_row in [(1200, 2), (360, 1)]:
            page.set_viewport_size({"width": width, "height": 800})
            page.reload()
            pictures = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.width, i.y])")
            assert len(pictures) == 7 and all(
                natural and 300 < shown < width for natural, shown, _ in pictures
            )
            assert len({top for *_, top in pictures}) == 1 + 6 / in_a_row
            is_narrow = page.evaluate("document.images[0].currentSrc != document.images[0].src")
            assert is_narrow == (in_a_row == 1)
            assert page.evaluate("document.documentElement.scrollWidth") <= width

    assert not dialogs
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()] * 3
