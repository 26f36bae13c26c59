"""How the response becomes numbers: as it is, as one of two classes, or as successes out of trials."""

from dataclasses import dataclass, replace

import numpy as np

from regsel_formula.design.batch import Batch, RowError
from regsel_formula.design.evaluate import Evaluator, recode
from regsel_formula.design.summaries import FactorSummary
from regsel_formula.errors import DataError, TooFewRows, listed
from regsel_formula.language.syntax import quote_text
from regsel_formula.language.variables import Variable
from regsel_formula.linalg.arrays import Floats
from regsel_formula.tables.model import Column, Labels, Level, level_text


@dataclass(frozen=True, slots=True)
class ResponseCoding:
    """What a fit needs to know about the left side, besides its expression.

    Attributes:
        classes: The two levels of a categorical response; the second is the event. Empty for numbers, and None
            until the rows have shown which it is. Folds and groups keep the classes of the whole data.
        trials: What the response counts successes out of.
    """

    classes: tuple[Level, ...] | None = ()
    trials: Variable | None = None

    def values(self, response: Variable, batch: Batch, evaluator: Evaluator) -> tuple[Floats, Floats | None]:
        """y, which with trials is the share of successes; and the trials."""
        if self.classes:
            return self._events(response, batch, evaluator.labels(response)), None
        y = evaluator.numbers(response.node)
        if self.trials is None:
            return y, None
        trials = evaluator.numbers(self.trials.node)
        return y / trials, trials

    def _events(self, response: Variable, batch: Batch, labels: Labels) -> Floats:
        texts = [level_text(level) for level in self.classes or ()]
        codes = recode(labels, {text: position for position, text in enumerate(texts)})
        if codes.min(initial=0) < 0:
            row = int(codes.argmin())
            cause = f'The response {response.name} is "{level_text(labels.levels[labels.codes[row]])}" in'
            raise RowError(cause, batch.index[row], f'The model knows only "{texts[0]}" and "{texts[1]}".')
        return np.asarray(codes, dtype=float)

    def categories(self, response: Variable, column: Column) -> FactorSummary | None:
        """The levels of some rows' response, if it is categorical. Refuses text that cannot be two classes."""
        if self.classes or not isinstance(column, Labels):
            return None
        is_text = response.as_factor or _has_text(column.levels)
        if not is_text and not column.declared:
            return None
        summary = FactorSummary.of(column)
        if is_text and (self.classes is not None or len(summary.counts) > 2):
            raise _not_numbers(response, summary)
        return summary

    def learned(self, response: Variable, levels: tuple[Level, ...]) -> ResponseCoding:
        """Once all the rows have shown these levels, or none. A Categorical of three or more numbers is numbers."""
        if len(levels) == 1:
            raise TooFewRows(
                f'The response {response.name} is "{level_text(levels[0])}" in all the rows used, '
                "so there is nothing to explain. Use rows of both classes."
            )
        if len(levels) > 2 and (response.as_factor or _has_text(levels)):
            raise _not_numbers(response, FactorSummary(dict.fromkeys(levels, 1)))
        return replace(self, classes=levels if len(levels) == 2 else ())


def is_zero_or_one(y: Floats) -> bool:
    return all(((part == 0) | (part == 1)).all() for part in (y[:16], y))


def _has_text(levels: tuple[Level, ...]) -> bool:
    return any(isinstance(level, str) for level in levels)


def _not_numbers(response: Variable, summary: FactorSummary) -> DataError:
    name = response.node.place.text
    literals = [quote_text(own) if isinstance(own, str) else level_text(own) for own in summary.levels]
    example = f"I({name} == {literals[-1]})"
    cause = f"The response {response.name} is text or categories ({listed(summary.texts, 6)})"
    if len(summary.texts) <= 2:
        return DataError(
            f"{cause}, and this model needs numbers. Give it numbers, or fit one class: {example}."
        )
    if len({text.strip().casefold() for text in summary.texts}) < len(summary.texts):
        return DataError(
            f"{cause}, and some differ only in case. Spell each class one way, so that there are two."
        )
    return DataError(
        f"{cause}, and a model needs numbers or two classes. Choose a numeric column, or one class: {example} "
        f"with family(binomial). To compare two classes, keep their rows: where({name} in [{', '.join(literals[:2])}])."
    )
