"""The reader of TOML and YAML config files, which checks all of a file before any work starts."""

import glob
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from regsel_formula.directives import runner
from regsel_formula.errors import DataError, RegselError, require, suggest
from regsel_formula.frontends.job import Data, Job
from regsel_formula.tables import ReadOptions

_READING = tuple(option.name for option in fields(ReadOptions))
_SHARED = ("data", "validation", *_READING)
_TOP, _OF_AN_ANALYSIS = ("title", "output", "analyses", *_SHARED), ("formula", *_SHARED)
# What some system would read as a folder or a device, hide, or refuse.
_NO_FILE_NAME = re.compile(r'[/\\:*?"<>|]|^[. ]|[. ]$|^$|^(?i:con|prn|aux|nul|com\d|lpt\d)(\.|$)')
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_LONGEST_NAME = 200  # bytes, which leaves room for the name of a table


@dataclass(frozen=True, slots=True)
class Config:
    """A checked config file: its analyses by name, and where their output goes.

    Paths here are relative to the working folder; in the file they are relative to `folder`.
    """

    title: str
    folder: Path
    output: Path
    jobs: Mapping[str, Job]


def read_config(path: str) -> Config:
    top, folder = _load(Path(path)), Path(path).parent
    with _within(path):
        _check_keys(top, _TOP, 'data = "data.csv"')
        title, output = _text(top, "title", Path(path).stem), _text(top, "output", "results")
        _read_options(top)
        analyses = top.get("analyses")
        if not analyses or not isinstance(analyses, dict):
            raise RegselError('There are no named analyses. Add [analyses.NAME] with formula = "y ~ x".')
        _check_names(list(analyses))
    shared, jobs = {key: top[key] for key in _SHARED if key in top}, {}
    for name, own in analyses.items():
        with _within(f'{path}, analysis "{name}"'):
            _check_keys(own, _OF_AN_ANALYSIS, 'formula = "y ~ x"')
            jobs[name] = _read_job(shared | own, folder)
    return Config(title, folder, folder / os.path.expanduser(output), jobs)


def _load(path: Path) -> Any:
    parse = {".toml": _parse_toml, ".yaml": _parse_yaml, ".yml": _parse_yaml}.get(path.suffix.lower())
    if parse is None:
        raise DataError(f"{path} is not named as a config is. Give a file that ends in .toml, .yaml or .yml.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check its name and folder.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    with _within(str(path)):
        return parse(text)


def _parse_toml(text: str) -> Any:
    try:
        # A backslash that ends a line joins it to the next, which would then be part of a formula's comment.
        return tomllib.loads(re.sub(r"(#.*)(?<!\\)\\[ \t]*\n", r"\1\n", text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DataError(
            f"This is not valid TOML: {error}. Text goes in quotes: 'single' ones if it holds \" or \\."
        ) from None


def _parse_yaml(text: str) -> Any:
    yaml = require("yaml", "yaml", "A YAML config")
    reused = set()

    class Loader(yaml.SafeLoader):  # type: ignore[misc, name-defined]
        """YAML whose scalars stay text, but for null and <<, so an analysis named no or 1.10 keeps its name."""

        def compose_node(self, parent: Any, key: Any) -> Any:
            is_alias, node = self.check_event(yaml.AliasEvent), super().compose_node(parent, key)
            if isinstance(node, yaml.ScalarNode):
                # A null among the keys, in a list, or as a spelling of "missing" is meant as that word.
                name = key.value if isinstance(key, yaml.Node) else None
                if not node.tag.endswith(":merge" if name is None else ":null") or name == "missing":
                    node.tag = self.DEFAULT_SCALAR_TAG
                if name == "formula" and "#" in node.value and node.style != "|":
                    # YAML joins these lines, so a comment would run on. A blank line survives as a break.
                    source = text[node.start_mark.index : node.end_mark.index]
                    node.value = yaml.compose(re.sub("#.*\n", "\\g<0>\n", source), yaml.BaseLoader).value
            elif isinstance(node, yaml.MappingNode):
                _check_repeats([name for name, _ in node.value])
                if is_alias:
                    reused.add(node)
                if parent is None:  # a block such as `defaults: &shared` is there only to be merged
                    node.value = [
                        (k, v) for k, v in node.value if k.value in (*_TOP, "<<") or v not in reused
                    ]
            return node

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = str(error).replace('in "<unicode string>", ', "at ")
        raise DataError(
            f"This is not valid YAML: {cause}\nIndent with spaces, and put a formula in 'single' quotes."
        ) from None


def _check_repeats(keys: Sequence[Any]) -> None:
    seen: dict[str, Any] = {}
    for key in keys:
        if seen.setdefault(str(key.value), key) is not key:
            raise DataError(f'"{key.value}" stands twice, on line {key.start_mark.line + 1}. Keep one.')


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except RegselError as error:
        raise type(error)(f"In {place}: {error}") from None


def _check_keys(table: Any, known: Sequence[str], example: str) -> None:
    if not isinstance(table, dict):
        raise RegselError(f"Keys with values are expected, such as {example}.")
    for key in table:
        if key in known:
            continue
        cure = suggest(key, known, "keys")
        if key in _TOP and known is _OF_AN_ANALYSIS:
            cure = "Move it to the top of the file, above the analyses."
        elif key in _OF_AN_ANALYSIS and known is _TOP:
            cure = "Move it into an analysis: [analyses.NAME]."
        raise RegselError(f'There is no key "{key}" here. {cure}')


def _check_names(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if _NO_FILE_NAME.search(name) or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
            raise RegselError(
                f"The analysis {name!r} needs another name, since its files are named after it. "
                "Use a few letters, digits, _ and -."
            )
        twin = seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
        if twin != name:
            raise RegselError(
                f'The analyses "{twin}" and "{name}" would share files on some systems. Rename one.'
            )


def _text(table: Mapping[str, Any], key: str, default: str | None = None) -> str:
    value = default if table.get(key) is None else table[key]
    if value is None:
        raise RegselError(f'There is no {key}. Add {key} = "...".')
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise RegselError(f'{key} must be some text. Write {key} = "...".')
    return value


def _read_job(keys: Mapping[str, Any], folder: Path) -> Job:
    plan = runner.parse(_text(keys, "formula"))
    validation = None if keys.get("validation") in (None, "") else _read_data(keys, "validation", folder)
    return Job(plan, _read_data(keys, "data", folder), validation)


def _read_data(keys: Mapping[str, Any], role: str, folder: Path) -> Data:
    """A path; or a table of `path` and the options that are for this file alone."""
    own = keys.get(role)
    if isinstance(own, dict):
        _check_keys(own, ("path", *_READING), 'path = "data.csv"')
        keys, role = {**keys, **own}, "path"
    given = os.path.expanduser(_text(keys, role))
    path = os.path.join(folder, given)  # not a Path, which would turn ./- into standard input
    if glob.escape(given) != given and not os.path.exists(path):
        path = os.path.join(glob.escape(str(folder)), given)
    return Data(given if "://" in given else path, _read_options(keys))


def _read_options(keys: Mapping[str, Any]) -> ReadOptions:
    options = {name: keys[name] for name in _READING if name in keys}
    if isinstance(skip := options.get("skip"), str) and skip.isdecimal():  # YAML's values are all text
        options["skip"] = int(skip)
    if isinstance(header := options.get("header"), str):
        options["header"] = _TRUTH.get(header.lower(), header)
    return ReadOptions(**options)
