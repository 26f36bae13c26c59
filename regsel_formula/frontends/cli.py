"""The `regsel` command line. Each subcommand imports what it needs, so that --help answers at once."""

import atexit
import errno
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import regsel_formula as rs
from regsel_formula.errors import counted, listed
from regsel_formula.tables import ReadOptions


@contextmanager
def _reporting(ctx: click.Context) -> Iterator[None]:
    """Turns a refusal, or a lack of memory or disk space, into one message on standard error and status 2."""
    try:
        yield
        print(end="", flush=True)  # a full disk may show only now
        return
    except rs.RegselError as error:
        message = f"{error.kind}: {error}"
    except MemoryError:
        message = (
            "DataError: The memory ran out. Close other programs, or use fewer terms or factors with fewer "
            "levels. `regsel check FORMULA FILE` counts the columns."
        )
    except OSError as error:
        if error.errno == errno.EPIPE and ctx.invoked_subcommand == "predict":
            raise  # as in `regsel predict ... | head`, which Click ends quietly
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            message = (
                f"DataError: Cannot write the output: {error.strerror}. Make room, or send it elsewhere."
            )
        else:
            message = f"DataError: Cannot read or write: {error}. Check the files, and where the output goes."
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again at exit, and print a second error
    click.echo(message, err=True)
    ctx.exit(2)


class _Subcommand(click.Command):
    """A subcommand, which loads the numerical libraries once its arguments have been accepted."""

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.obj == "own process":
            # Imports make many objects and little garbage. Searching them for it, as they load and again
            # at exit, would take a quarter of a small fit's time.
            gc.disable()
            import_module("regsel_formula.api")
            gc.freeze()
            gc.enable()
            atexit.register(gc.freeze)
        return super().invoke(ctx)


class _Regsel(click.Group):
    """The group of subcommands, with what they share: how they start, warn and fail."""

    command_class = _Subcommand

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The installed program starts here, so it may change settings of the whole process."""
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # fits use no more, so starting them is a waste
        # On Windows, Click would expand *, ~ and $ in every argument, even in a quoted glob or formula.
        return self.main(*args, windows_expand_args=False, obj="own process", **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reporting(ctx):  # --help and --version print from here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows lacks most scripts
        with _reporting(ctx), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            return super().invoke(ctx)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(fields(ReadOptions)):
        command = click.option(f"--{option.name}", **option.metadata)(command)
    return command


@click.group(cls=_Regsel, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(rs.__version__, prog_name="regsel")
def main() -> None:
    """Choose the variables, powers and interactions of a regression with one formula.

    \b
      regsel fit "y ~ (x1+x2+x3)^2 | select(Cp, method=backward)" data.csv
    """


@main.command()
@click.argument("formula")
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the summary.")
@click.option("--save", metavar="MODEL", help="Write the model as JSON, for `regsel predict`.")
@click.option("--report", metavar="HTML", help="Write the summary and its plots as one HTML file.")
@click.option("--validation", metavar="FILE", help="Also score the model on this new data.")
@reading_options
def fit(
    formula: str,
    file: str,
    as_json: bool,
    save: str | None,
    report: str | None,
    validation: str | None,
    **options: Any,
) -> None:
    """Choose and fit a model, and print its summary.

    FILE is a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, a glob in quotes, or - for standard input.
    `regsel help` lists the directives.

    \b
      regsel fit "y ~ quad(x1, x2) + g | select(BIC) | validate(folds=10)" data.csv
    """
    from regsel_formula.frontends.job import Data, Job, check_outputs
    from regsel_formula.report.saving import to_json
    from regsel_formula.result import as_result, warn

    reading = ReadOptions(**options)
    job = Job(
        rs.parse(formula), Data(file, reading), None if validation is None else Data(validation, reading)
    )
    check_outputs([save, report], [file, validation])
    outcome = job.run()
    result = as_result(outcome)
    if as_json:
        warn(outcome.all_warnings)  # the summary holds them itself
    if save is not None:
        result.save(save)
    if report is not None:
        result.report(report)
    click.echo(to_json(result.to_dict()).rstrip() if as_json else result.summary())


@main.command()
@click.argument("model")
@click.argument("file")
@click.option(
    "--interval",
    type=click.Choice(["confidence", "prediction"]),
    help="Add the columns lower and upper: for the mean, or for a new row.",
)
@click.option("--level", type=float, help="The coverage of the interval. Default: 0.95.")
@click.option(
    "--unseen",
    type=click.Choice(["error", "nan"]),
    default="error",
    help="What a level that the model has not seen gives. Default: error.",
)
@click.option(
    "--weight",
    type=float,
    help="For prediction intervals, one weight for all the rows, in place of their own.",
)
@click.option(
    "--scale",
    type=click.Choice(["response", "link"]),
    help=(
        "response: probabilities, rates, or after log(y) y itself. link: the linear predictor. "
        "Default: the left side's."
    ),
)
@click.option(
    "-o", "--output", metavar="CSV", help="Write this file, whole or not at all, instead of printing."
)
@reading_options
def predict(
    model: str,
    file: str,
    interval: str | None,
    level: float | None,
    unseen: str,
    weight: float | None,
    scale: str | None,
    output: str | None,
    **options: Any,
) -> None:
    """Predict with a saved model: CSV, one row for each row of FILE.

    \b
      regsel fit "y ~ . | select(BIC)" data.csv --save model.json
      regsel predict model.json new.csv --interval prediction
    """
    from regsel_formula.files import replacing
    from regsel_formula.frontends.job import check_outputs
    from regsel_formula.models.prediction import PredictionOptions
    from regsel_formula.report.spreadsheet import write_numbers
    from regsel_formula.result import read_table

    if level is not None and interval is None:
        raise rs.RegselError("--level does not apply without an interval. Add --interval prediction.")
    if output is None and sys.stdout is None:
        raise rs.DataError("Standard output is closed. Name a file for the predictions with -o.")
    check_outputs([output], [model, file])
    result = rs.load(model)
    parts = result._predictions(
        read_table(file, options),
        PredictionOptions(interval, 0.95 if level is None else level, unseen, weight, scale),
    )
    with nullcontext(sys.stdout) if output is None else replacing(output) as stream:
        write_numbers(stream, parts)
    if scale is None and (left_side := result._scale(None)):
        click.echo(
            f"These predictions are of {left_side}. For its own units, add --scale response.", err=True
        )


_FORMATS = {".tex": "latex", ".md": "markdown", ".html": "html", ".htm": "html", ".docx": "docx"}


@main.command()
@click.argument("models", nargs=-1, required=True)
@click.option(
    "--show",
    type=click.Choice(["se", "limits", "p"]),
    multiple=True,
    help="What follows each coefficient. Default: se.",
)
@click.option("--ratios", is_flag=True, help="Give odds or rate ratios.")
@click.option("--decimals", type=int, help="So many decimals for every coefficient.")
@click.option("--textbook", is_flag=True, help="After a search, give the limits and p-values that ignore it.")
@click.option(
    "-o", "--output", metavar="FILE", help="Write a .tex, .md, .html or .docx file instead of printing."
)
def compare(
    models: tuple[str, ...],
    show: tuple[str, ...],
    ratios: bool,
    decimals: int | None,
    textbook: bool,
    output: str | None,
) -> None:
    """Set saved models side by side, each under its file's name.

    \b
      regsel compare small.json large.json --show limits -o table.docx
    """
    from regsel_formula.frontends.job import check_outputs

    if output is not None and not (kind := _FORMATS.get(Path(output).suffix.lower())):
        raise rs.RegselError(
            f'The ending of "{output}" names no kind of table. Use .tex, .md, .html or .docx.'
        )
    check_outputs([output], models)
    stems, named = [Path(path).stem for path in models], dict[str, Any]()
    for name, path in zip(stems if len(set(stems)) == len(stems) else models, models, strict=True):
        result = rs.load(path)
        is_grouped = isinstance(result, rs.GroupResults)
        named |= {f"{name}: {level}": own for level, own in result.items()} if is_grouped else {name: result}
    comparison = rs.compare(
        named, ratios=ratios, decimals=decimals, selective=not textbook, **{"show": show} if show else {}
    )
    if output is None:
        click.echo(comparison)
    else:
        getattr(comparison, f"to_{kind}")(output)


@main.command()
@click.argument("config")
def run(config: str) -> None:
    """Run the analyses of a TOML or YAML file, and write their results and a report.

    \b
      data = "data.csv"      # paths are relative to this file
      output = "results"
    \b
      [analyses.by_cp]
      formula = "y ~ . | select(Cp)"
      validation = "new.csv"
    """
    from regsel_formula.frontends.config import read_config
    from regsel_formula.frontends.config_run import run_config

    run_config(read_config(config), click.echo)


@main.command()
@click.argument("formula")
@click.argument("file", required=False)
@reading_options
def check(formula: str, file: str | None, **options: Any) -> None:
    """Check a formula, and show its terms and how many models they allow.

    Without FILE, every variable outside C() is taken as numeric.

    \b
      regsel check "y ~ quad(a, b, c) | select(AIC, keep=[a])"
    """
    from regsel_formula.directives.preview import preview
    from regsel_formula.report.sections import Section
    from regsel_formula.report.text import as_text
    from regsel_formula.result import read_table

    if file is None:
        ReadOptions(**options).allow_only((), "a check without FILE")
    found = preview(rs.parse(formula), None if file is None else read_table(file, options))
    if found is None:
        click.echo('The formula is well formed. Give FILE to see what "." stands for.')
        return
    count = f"{found.models:,}" if found.models < 10**21 else f"{Decimal(found.models):.3e}"
    facts = [
        ("Candidates", f"{counted(len(found.terms), 'term')}: {listed(found.terms, 500)}"),
        ("Models", f"{'' if found.is_exact else 'at most '}{count} admissible"),
    ]
    if found.rows:
        facts.insert(1, ("Design", f"{counted(found.rows, 'row')}, {counted(found.columns or 0, 'column')}"))
    click.echo(as_text([Section("heading", facts=facts)]))


@main.command("help")
@click.argument("directive", required=False)
def explain(directive: str | None) -> None:
    """List the directives, or one directive's options."""
    rs.help(directive)
