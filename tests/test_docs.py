"""Every Python example and every `$ regsel` line in the manual runs, from a copy of the repository's root."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from regsel_formula.directives.runner import DIRECTIVES
from regsel_formula.frontends.cli import main
from regsel_formula.models.criteria import CRITERIA

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.filterwarnings("ignore::regsel_formula.RegselWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        if language == "console":
            for command, shown in re.findall(
                r"^\$ regsel (.*)\n((?:(?!\$ ).*\n)*)", code.replace("\\\n", ""), re.M
            ):
                check_command(command, shown)
        elif ">>>" in code:
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs
        else:
            exec(code, names)


def check_command(command, shown):
    done = CliRunner().invoke(main, shlex.split(command, comments=True))
    assert done.exit_code == (2 if re.match(r"\w+Error:", shown) else 0), done.output
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert not shown.strip() or doctest.OutputChecker().check_output(shown, done.output, flags), done.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))

    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(
            r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text(encoding="utf-8")
        )
        assert anchor in {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}


def test_the_reference_names_every_directive_option_and_criterion():
    reference = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
    named = [option.name for s in DIRECTIVES.values() for option in s.options[s.positional :]]

    assert [
        word for word in [*DIRECTIVES, *named, *CRITERIA] if not re.search(rf"`{word}\b", reference)
    ] == []
