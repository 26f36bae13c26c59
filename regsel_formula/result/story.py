"""What all results share. Pickles name this module and those of the results, so they cannot be renamed."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from regsel_formula.files import replacing
from regsel_formula.report import html, saving
from regsel_formula.report.sections import Section
from regsel_formula.report.text import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Printable:
    """A result that prints, shows in a notebook, plots and pickles."""

    __slots__ = ()
    _outcome: Any

    def _sections(self) -> Iterable[Section]:
        raise NotImplementedError

    def summary(self) -> str:
        """The whole analysis as text, which is also what printing shows.

        >>> print(rs.fit("y ~ x1 + x2", cement).summary().splitlines()[1])
        Rows     13 used
        """
        return as_text(self._sections())

    def plot(
        self,
        kind: str | None = None,
        *,
        x: str | None = None,
        by: str | None = None,
        scale: str | None = None,
    ) -> "Figure":  # noqa: UP037, as inspect.signature would evaluate it, and matplotlib is optional
        """A matplotlib figure: with no `kind`, the most telling one for this result.

        The kinds are "steps", "subsets", "terms", "inclusion", "path", "cv", "forest", "effects", "contour",
        "boxcox", "residuals", "added", "validation", "calibration", "stability" and "draws", and with by()
        "coefficients". For "effects", `x` names the column across, and `by` gives a line for each value of another;
        for "contour", `by` is the column upward. Both take the `scale` of `means`. For "forest" and "added", `x`
        names one term or coefficient, and with scale="link" a forest has coefficients in place of ratios.
        A notebook shows the figure; elsewhere call its `show` or `savefig`.

        >>> rs.fit("y ~ x1*x2", cement).plot("effects", x="x2", by="x1").savefig("effects.png")
        """
        from regsel_formula.report.plots import plot

        return plot(self._outcome, kind, x, by, scale)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return html.fragment(self._sections())

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a saved file does: no rows, and nothing that a later release cannot read."""
        return _unpickle, (type(self), saving.to_dict(self._outcome))


def _unpickle(kind: type[Any], document: dict[str, Any]) -> Any:
    return kind(saving.from_dict(document, "The pickle"))


class Savable(Printable):
    """A result with a model, which can also be saved and written as a report."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Everything that `save` writes, as values that strict JSON can hold.

        >>> rs.fit("y ~ x1 + x2", cement).to_dict()["terms"]
        ['x1', 'x2']
        """
        return saving.to_dict(self._outcome)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, with no rows of data, for `rs.load`.

        >>> rs.fit("y ~ x1 + x2", cement).save("model.json")
        """
        with replacing(path) as stream:
            stream.write(saving.to_json(self.to_dict()))

    def report(self, path: str | os.PathLike[str], title: str = "Regression analysis") -> None:
        """Write the summary, with its plots, as one HTML file that needs no other.

        >>> rs.fit("y ~ x1 + x2", cement).report("report.html", title="Heat of hardening")
        """
        from regsel_formula.report.illustrated import illustrated

        with replacing(path) as stream:
            stream.write(html.page(title, illustrated(self._outcome, self._sections(), rank=2)))
