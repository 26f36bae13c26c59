"""The files of Stata, SPSS and SAS, whose value labels become levels."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from regsel_formula.errors import DataError, RegselWarning, listed, require
from regsel_formula.quoting import quote_name
from regsel_formula.tables.columns import array_of, to_column
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.model import Chunk, Header, Labels, Level, Request, level_text
from regsel_formula.tables.notation import MISSING, Notation, tidied
from regsel_formula.tables.options import ReadOptions, spelt
from regsel_formula.tables.parts import Part, chunk_rows
from regsel_formula.tables.source import Source, catalog_beside

pyreadstat = require("pyreadstat", "stat", "Reading a Stata, SPSS or SAS file")

# Display formats of dates. pyreadstat knows only the commonest, and leaves the others as counts of days or seconds.
_DATE = re.compile(
    r"%-?t?d.*|(?:MONYY|WORDDAT[EX]|YYMON|(?:MMYY|YYMM|YYQ)[CDNPS]?|YEAR|NLDATE|MOYR|QYR)[\d.]*"
)
_DATE_AND_TIME = re.compile(r"%-?t[cC](?!HH:MM(?::SS)?$).*")
# A SAS transport file is made of records of this many bytes. It does not say how many rows it has.
_TRANSPORT_RECORD = 80

type ValueLabels = Mapping[Any, str]


class LabelledFile(Part):
    """A file of typed columns, in which a code may have a label. `reader` names pyreadstat's function for it."""

    def __init__(self, reader: str, source: Source, options: ReadOptions) -> None:
        self._reader, self._source = reader, source
        self._encoding = {"encoding": options.encoding} if options.encoding else {}
        self._missing = Notation.of(options, ".").missing[len(MISSING) :]
        about = self._call(reader, source, metadataonly=True)[1]
        if reader == "read_xport" and source.path.stat().st_size % _TRANSPORT_RECORD:
            raise DataError(f"{source.name} breaks off in the middle of a record. Copy or export it again.")
        self.header = Header(about.column_names, source.name)
        self._types = about.readstat_variable_types
        formats = sorted(set(filter(None, about.original_variable_types.values())))
        self._date_formats = {
            "extra_date_formats": list(filter(_DATE.fullmatch, formats)),
            "extra_datetime_formats": list(filter(_DATE_AND_TIME.fullmatch, formats)),
        }
        sets = about.value_labels
        if about.variable_to_label and (catalog := catalog_beside(source)):
            sets = self._call("read_sas7bcat", catalog)[1].value_labels
        labels = {
            name: self._usable(name, sets[key])
            for name, key in about.variable_to_label.items()
            if key in sets
        }
        self._labels = {name: _told_apart(own) for name, own in labels.items()}
        self._missing_codes = {
            name: [code for code in own if {own[code], self._labels[name][code]} & {*self._missing}]
            for name, own in labels.items()
        }

    def read(self, plan: ReadPlan) -> Iterator[Chunk]:
        request = plan.request
        self.header.places(request.names)
        levels = self._levels(plan)
        for frame in self._frames(request.names, plan):
            columns = {
                name: Labels(
                    pd.Index([*levels[name]]).get_indexer(frame[name]), (*levels[name].values(),), True
                )
                if name in levels
                else to_column(array_of(frame[name]), name, request)
                for name in request.names
            }
            yield Chunk(0, pd.RangeIndex(len(frame)), columns)

    def where_is(self, row: int) -> str:
        return f"row {row + 1} of {self._source.name}"

    def _usable(self, name: str, labels: ValueLabels) -> ValueLabels:
        """The labels of codes that are not missing."""
        is_text = self._types[name] == "string"  # among numbers, a letter is a missing value such as .a
        return {
            _tidy(code) if is_text else code: _tidy(label)
            for code, label in labels.items()
            if isinstance(code, str) == is_text and not pd.isna(code) and label.strip()
        }

    def _levels(self, plan: ReadPlan) -> dict[str, dict[Any, Level]]:
        """For each column that is read by its labels, the level of each code, in the order of the codes."""
        request = plan.request
        codes: dict[str, set[Any]] = {name: set() for name in request.names if self._may_label(name, request)}

        def are_numbers(name: str) -> bool:
            is_factor = name in request.as_factor or self._types[name] == "string"
            return not is_factor and not codes[name] <= self._labels[name].keys()

        for frame in self._frames(list(codes), plan) if codes else ():
            for name, found in codes.items():
                values = frame[name].dropna()
                found.update(
                    (values[values.isin(self._labels[name])] if are_numbers(name) else values)
                    .unique()
                    .tolist()
                )
        levels: dict[str, dict[Any, Level]] = {}
        for name, found in codes.items():
            labels = self._labels[name]
            if not (used := sorted(found & labels.keys())) and name not in request.levels:
                continue
            if are_numbers(name):
                self._warn_of_numbers(name, used)
            else:
                levels[name] = {
                    code: labels.get(code, level_text(code)) for code in sorted({*found, *labels})
                }
        return levels

    def _may_label(self, name: str, request: Request) -> bool:
        """New data has labels where the model knows them, and codes where it was fitted to codes."""
        labels = self._labels.get(name, {})
        if name in request.levels:
            return not set(labels.values()).isdisjoint(request.levels[name])
        return bool(labels) and name not in request.as_numbers

    def _warn_of_numbers(self, name: str, used: Sequence[Any]) -> None:
        shown, x = (f'{level_text(code)} is "{self._labels[name][code]}"' for code in used), quote_name(name)
        warnings.warn(
            f'Column "{name}" has labels on only some of its values ({listed(shown, 4)}), so it is read as numbers. '
            f"Write I({x}) to confirm that, or C({x}) for categories. If a label means a missing value, "
            f"name it, as in {spelt('missing', self._labels[name][used[-1]])}.",
            RegselWarning,
            stacklevel=2,
        )

    def _frames(self, names: Sequence[str], plan: ReadPlan) -> Iterator[pd.DataFrame]:
        """Some columns, piece by piece. Pieces are large, as each unpacks a compressed file from its start."""
        size, wanted = 4 * chunk_rows(plan), list(names or self.header.names[:1])
        for start in count(0, size):
            frame = self._call(
                self._reader,
                self._source,
                usecols=wanted,
                row_offset=start,
                row_limit=size,
                **self._date_formats,
            )[0]
            yield pd.DataFrame({name: self._typed(name, frame[name]) for name in wanted})
            if len(frame) < size:
                return

    def _typed(self, name: str, values: pd.Series) -> pd.Series:
        """In the type that the file has, and with a gap for empty text and for what the option `missing` names."""
        kind = self._types[name]
        if kind.startswith("int") and values.dtype == object:  # whole numbers with gaps, or dates
            values = values.infer_objects()
        if kind == "float" and values.dtype == np.float64:
            values = values.astype(np.float32)
        gaps = [*self._missing_codes.get(name, ())]
        if kind == "string":
            values = values.map({text: _tidy(text) for text in values.dropna().unique()})
            gaps += ["", *self._missing]
        elif self._missing:
            numbers = pd.to_numeric(pd.Series(self._missing), errors="coerce").dropna()
            gaps += numbers.astype(
                np.float32 if kind == "float" else float
            ).tolist()  # rounded as the cells are
        return values.mask(values.isin(gaps)) if gaps else values

    def _call(self, reader: str, source: Source, **arguments: Any) -> Any:
        source.check_unchanged()
        try:
            return getattr(pyreadstat, reader)(str(source.path), **self._encoding, **arguments)
        except (pyreadstat.ReadstatError, UnicodeError, OverflowError) as error:
            cure = "Check that it is whole, not compressed, and of the kind that its name says."
            if isinstance(error, OverflowError):
                cure = "Correct the dates that lie outside the years 1 to 9999."
            elif isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                cure = f"Name its encoding, such as {spelt('encoding', 'cp1252')}."
            raise DataError(f"Cannot read {source.name}: {str(error).rstrip('.')}. {cure}") from error


def _tidy(text: str) -> str:
    """As the cell of a text file is read."""
    return tidied(text).strip()


def _told_apart(labels: ValueLabels) -> ValueLabels:
    uses = Counter(labels.values())
    return {code: f"{text} ({level_text(code)})" if uses[text] > 1 else text for code, text in labels.items()}
