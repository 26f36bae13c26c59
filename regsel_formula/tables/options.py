"""The options that settle what a file leaves open: keywords in Python, flags, and keys of a config file."""

import io
from dataclasses import dataclass, field, fields
from typing import Any

from regsel_formula.errors import RegselError

# As a delimiter, any run of spaces and tabs. The character " " leaves tabs in the cells.
SPACE = "space"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";"}
_KINDS = {str: "text", int: "a whole number", bool: "true or false"}


def _option(help: str, type: type = str) -> Any:
    return field(default=None, metadata={"help": help, "type": type})


def spelt(option: str, value: str | int) -> str:
    """An option for a message, as a flag and as a keyword."""
    if isinstance(value, int):
        return f"--{option} {str(value).lower()} ({option}={value})"
    flag = value if value.replace("-", "").isalnum() else f'"{value}"'
    return f'--{option} {flag} ({option}="{value}")'


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading data. Each is None unless the user gave it."""

    sheet: str | int | None = _option("The sheet of a workbook: its name, or its number from 1.")
    encoding: str | None = _option("The encoding of a file that is not UTF-8, such as gbk or cp1252.")
    delimiter: str | None = _option("What separates the cells of a text file: a character, tab or space.")
    decimal: str | None = _option('The decimal mark: "." or ",".')
    thousands: str | None = _option('The mark between thousands: ",", ".", "\'" or " ".')
    skip: int | None = _option("How many lines stand above the table.", int)
    header: bool | None = _option("Whether a row names the columns. With false, they are V1, V2, ...", bool)
    missing: str | None = _option('More spellings of a missing value, between commas: "n/a,-999".')
    na: str | None = _option('What NA is among text: "missing", or a "level" such as Namibia.')
    dates: str | None = _option(
        'The order of day, month and year in dates that are text: "dmy", "mdy" or "ymd".'
    )
    scheduler: str | None = _option("The address of a Dask scheduler whose workers can read the files.")

    def __post_init__(self) -> None:
        missing: object = self.missing
        if isinstance(missing, int | float | list | tuple) and not isinstance(missing, bool):
            words = missing if isinstance(missing, list | tuple) else [missing]
            object.__setattr__(self, "missing", ", ".join(map(str, words)))
        for option in fields(self):
            value = getattr(self, option.name)
            kinds = (str, int) if option.name == "sheet" else (option.metadata["type"],)
            if value is not None and (
                not isinstance(value, kinds) or isinstance(value, bool) != (bool in kinds)
            ):
                self._refuse(option.name, _KINDS[kinds[0]])
        if self.delimiter is not None:
            object.__setattr__(
                self, "delimiter", _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            )
            mark = self.delimiter
            if mark != SPACE and (len(mark) != 1 or mark in '"\r\n\0' or not mark.isascii()):
                self._refuse("delimiter", 'one ASCII character other than a quote, or "tab" or "space"')
        if self.decimal not in (None, ".", ","):
            self._refuse("decimal", '"." or ","')
        if self.thousands not in (None, ",", ".", "'", " "):
            self._refuse("thousands", '",", ".", "\'" or " "')
        if self.thousands is not None and self.thousands == self.decimal:
            self._refuse("thousands", "another mark than decimal")
        if self.na not in (None, "missing", "level"):
            self._refuse("na", '"missing" or "level"')
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            self._refuse("dates", '"dmy", "mdy" or "ymd"')
        if self.skip is not None and self.skip < 0:
            self._refuse("skip", "0 or more")
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except LookupError, ValueError:
                self._refuse("encoding", "the name of an encoding, such as gbk, cp1252 or utf-16")

    def _refuse(self, option: str, expected: str) -> None:
        raise RegselError(f"The option {option} must be {expected}, not {getattr(self, option)!r}.") from None

    def allow_only(self, allowed: tuple[str, ...], kind: str) -> None:
        """Refuse any other option that was given for this `kind` of data."""
        for option, value in vars(self).items():
            if value is not None and option not in allowed:
                raise RegselError(f"The option {option} does not apply to {kind}. Leave it out.")
