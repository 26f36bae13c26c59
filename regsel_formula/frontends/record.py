"""What a config run records of an analysis, so that it can be checked and repeated."""

import hashlib
import os
from pathlib import Path
from typing import Any

from regsel_formula import __version__
from regsel_formula.frontends.job import Data, Job
from regsel_formula.report.sections import Section
from regsel_formula.tables.source import Source, catalog_beside, find


class Recorder:
    """Hashes each file once. No time or machine is recorded, so that a rerun writes the same bytes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._hashes: dict[tuple[Path, tuple[int, int]], str] = {}

    def record(self, name: str, job: Job) -> dict[str, Any]:
        seeded = (d for d in job.plan.directives if any(o.name == "seed" for o in d.signature.options))
        return {
            "analysis": name,
            "formula": job.plan.text,
            "version": __version__,
            "seeds": [{"directive": directive.name, "seed": directive["seed"]} for directive in seeded],
            "data": self._describe(job.data),
            "validation": job.validation and self._describe(job.validation),
        }

    def _describe(self, data: Data) -> dict[str, Any]:
        sources = find(data.path)
        sources += {catalog.path: catalog for catalog in map(catalog_beside, sources) if catalog}.values()
        files = [{"path": self._name(source), "sha256": self._hash(source)} for source in sources]
        return {"files": files, "options": {k: v for k, v in vars(data.options).items() if v is not None}}

    def _name(self, source: Source) -> str:
        return Path(source.name.removeprefix(os.path.join(self._folder, ""))).as_posix()

    def _hash(self, source: Source) -> str:
        key = source.path, source.stamp
        if key not in self._hashes:
            with source.path.open("rb") as stream:
                self._hashes[key] = hashlib.file_digest(stream, "sha256").hexdigest()
        return self._hashes[key]


def record_section(record: dict[str, Any]) -> Section:
    facts = [(role.capitalize(), _files(record[role])) for role in ("data", "validation") if record[role]]
    if record["seeds"]:
        facts.append(("Seeds", ", ".join(f"{each['directive']} {each['seed']}" for each in record["seeds"])))
    return Section("record", "Record", [*facts, ("Version", f"regsel-formula {record['version']}")])


def _files(data: dict[str, Any]) -> str:
    lines = [f"{file['path']}, SHA-256 {file['sha256']}" for file in data["files"]]
    if len(lines) > 5:
        lines[4:] = [f"and {len(lines) - 4:,} more files, which the JSON lists"]
    return "\n".join([*lines, *(f"{name} = {value!r}" for name, value in data["options"].items())])
