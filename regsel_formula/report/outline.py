"""An analysis as a sequence of sections."""

from collections.abc import Iterator

from regsel_formula.directives.analysis import Analysis, GroupedAnalysis
from regsel_formula.errors import counted, listed
from regsel_formula.models.estimate import Estimate
from regsel_formula.report.final_model import model_sections
from regsel_formula.report.sections import Section, table_section, table_sections
from regsel_formula.tables.model import level_text

_MOST_GROUPS_IN_FULL = 12


def outline(analysis: Analysis) -> Iterator[Section]:
    yield Section("heading", facts=list(_heading(analysis)), notes=analysis.design_notes)
    yield from table_sections(table for table in analysis.tables if table.early)
    yield from model_sections(analysis)
    yield from table_sections(table for table in analysis.tables if not table.early)


def grouped_outline(grouped: GroupedAnalysis) -> Iterator[Section]:
    yield Section("heading", facts=[("Formula", grouped.source.strip())])
    yield table_section(grouped.comparison)
    if len(grouped.groups) > _MOST_GROUPS_IN_FULL:
        yield Section(
            "heading",
            notes=["With so many groups only the comparison is shown. For one group's summary, use where()."],
        )
        return
    for level, analysis in grouped.groups.items():
        heading, *rest = outline(analysis)
        yield Section("group", f"{grouped.by.name} = {level}", heading.facts[1:], notes=heading.notes)
        yield from rest


def _heading(analysis: Analysis) -> Iterator[tuple[str, str]]:
    counts, candidates = analysis.counts, analysis.candidates
    yield "Formula", analysis.source.strip()
    used = f"{analysis.estimate.n:,} used"
    yield "Rows", f"{used} of {counts.read:,}; {'; '.join(counts.losses)}" if counts.losses else used
    if not analysis.estimate.family.is_normal:
        yield "Family", _family(analysis.estimate)
    if analysis.has_chosen:
        yield (
            "Candidates",
            counted(len(candidates), "term") + f": {listed(candidates, 20)}" * bool(candidates),
        )
    if centers := analysis.estimate.encoder.centers:
        yield "Centers", listed([f"{name} = {center:.6g}" for name, center in centers.items()], 20)


def _family(estimate: Estimate) -> str:
    family, response, coding = estimate.family, estimate.encoder.response.name, estimate.encoder.coding
    text = f"{family.name}, {family.link.name} link" + ", with Firth's correction" * family.firth
    if coding.classes:
        other, event = map(level_text, coding.classes)
        return f'{text}; the event is {response} = "{event}", against "{other}"'
    return f"{text}; {response} out of {coding.trials.name}" if coding.trials else text
