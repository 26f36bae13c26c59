"""Running a config: each analysis's files as it ends, then one report."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.errors import DataError, RegselError, RegselWarning, counted, listed
from regsel_formula.files import replacing
from regsel_formula.frontends.config import Config
from regsel_formula.frontends.job import check_outputs
from regsel_formula.frontends.record import Recorder, record_section
from regsel_formula.language.syntax import printable
from regsel_formula.report import html, saving, spreadsheet
from regsel_formula.report.cells import show
from regsel_formula.report.comparison import ComparedModel, SideBySide
from regsel_formula.report.illustrated import illustrated
from regsel_formula.report.paper_table import TableOptions, paper_table
from regsel_formula.report.sections import Section
from regsel_formula.result import as_result


def run_config(config: Config, say: Callable[[str], None]) -> None:
    """Refuses at the end if an analysis failed; the others have been written by then."""
    try:
        config.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(
            f"Cannot make the folder {config.output}: {error.strerror}. Name another output."
        ) from None
    recorder, entries, compared, articles, failures = Recorder(config.folder), {}, {}, {}, {}
    for name, job in config.jobs.items():
        try:
            record, outcome = recorder.record(name, job), job.run()
            sections = [*as_result(outcome)._sections(), record_section(record)]
            articles[name] = list(illustrated(outcome, sections, rank=3))
            _write(config, name, outcome, record)
        except Exception as error:  # even a lack of memory should not cost the other analyses
            failures[name] = (
                f"{error.kind if isinstance(error, RegselError) else type(error).__name__}: {error}"
            )
            entries[name], articles[name] = "failed", [_failure(job.plan.text, failures[name])]
        else:
            if isinstance(outcome, Analysis):
                entries[name], compared[name] = outcome.formula, ComparedModel.of(outcome)
            else:
                entries[name] = (
                    f"one for each of {counted(len(outcome.groups), 'group')} of {outcome.by.name}"
                )
            for text in outcome.all_warnings:
                warnings.warn(f"In {name}: {text}", RegselWarning, stacklevel=1)
            del outcome  # and its rows, before the next are read
        say(f"{name}: {printable(entries[name])}")
    if len(failures) < len(entries):
        with replacing(config.output / "report.html") as stream:
            stream.write(html.page(config.title, _report(entries, compared, articles)))
        say(f"Wrote {config.output / 'report.html'}")
    if failures:
        causes = "".join(f"\n\n{name}: {cause}" for name, cause in failures.items())
        raise RegselError(f"{len(failures)} of {len(entries)} analyses failed: {listed(failures)}.{causes}")


def _write(config: Config, name: str, outcome: Analysis | GroupedAnalysis, record: dict[str, Any]) -> None:
    """None of an analysis's files is replaced until all of them have been drafted."""
    folder = config.output
    tables = {f"{name}.{kind}.csv": rows for kind, rows in spreadsheet.tables_of(outcome).items()}
    model = folder / f"{name}.json"
    read = [data.path for job in config.jobs.values() for data in (job.data, job.validation) if data]
    check_outputs([model, *(folder / file for file in tables)], read)
    stale = _earlier_tables(model) - tables.keys()
    with ExitStack() as drafts:
        document = saving.to_dict(outcome) | {"run": record | {"tables": list(tables)}}
        drafts.enter_context(replacing(model)).write(saving.to_json(document))
        for file, rows in tables.items():
            spreadsheet.write_table(drafts.enter_context(replacing(folder / file)), rows)
    for path in folder.iterdir() if stale else ():
        if path.name in stale:
            path.unlink()


def _earlier_tables(model: Path) -> set[str]:
    """Those that the last run wrote for this analysis. One that its formula no longer makes would mislead."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        names = json.loads(model.read_bytes())["run"]["tables"]
        return {name for name in names if str(name).rsplit(".", 2)[::2] == [model.stem, "csv"]}
    return set()


def _failure(formula: str, cause: str) -> str:
    note = "This analysis failed. Any files of its name are from an earlier run."
    return html.section(
        Section("failed", facts=[("Formula", formula)], notes=[note], warnings=[cause]), rank=3
    )


def _report(
    entries: dict[str, str], compared: dict[str, ComparedModel], articles: dict[str, list[str]]
) -> Iterator[str]:
    """`entries` says what each analysis found."""
    if len(entries) > 1:
        links = (f'<a href="#{quote(name)}">{escape(name)}</a>' for name in entries)
        yield f"<nav>{''.join(links)}</nav>"
        overview = show({"analysis": list(entries), "model": list(entries.values())})
        yield html.section(Section("overview", "Analyses", table=overview), rank=2)
    if len(compared) > 1:
        yield html.section(paper_table(SideBySide(compared), TableOptions()).section("Comparison"), rank=2)
    for name, parts in articles.items():
        yield from [f'<article id="{quote(name)}"><h2>{escape(name)}</h2>', *parts, "</article>"]
