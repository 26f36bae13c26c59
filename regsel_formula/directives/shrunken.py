"""What average and lasso share: the surface of their problem, and the Fit that their coefficients make."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from regsel_formula.directives.posing import is_hierarchical
from regsel_formula.directives.study import Study
from regsel_formula.language.options import Directive
from regsel_formula.language.syntax import spell
from regsel_formula.linalg.arrays import Floats, positions
from regsel_formula.linalg.solution import GivenSolution, NullSpace
from regsel_formula.models.covariance import Covariance
from regsel_formula.models.estimate import Estimate
from regsel_formula.models.fitter import Fit, Fitter
from regsel_formula.models.glm.scorer import GlmScorer
from regsel_formula.models.least_squares.absorbed_scorer import AbsorbedScorer
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.models.retransformation import find_smearing
from regsel_formula.models.scorer import Scorer
from regsel_formula.models.shrinkage.estimate import ShrunkenEstimate
from regsel_formula.models.shrinkage.generalized import GlmSurface
from regsel_formula.models.shrinkage.least_squares import LeastSquaresSurface
from regsel_formula.models.shrinkage.surface import Coefficients, Surface


def surface_of(scorer: Scorer) -> Surface:
    if isinstance(scorer, GlmScorer):
        return GlmSurface(scorer.subspaces)
    scorer = scorer.written_out if isinstance(scorer, AbsorbedScorer) else scorer
    assert isinstance(scorer, LeastSquaresScorer)
    return LeastSquaresSurface(scorer.candidates)


def written(directive: Directive, *own: str) -> str:
    """The directive with these arguments, and with those given that say which models it may have."""
    shared = [f"keep=[{', '.join(map(spell, directive['keep']))}]"] if directive["keep"] else []
    shared += [f"{name}={directive[name]}" for name in ("hierarchy", "max_size") if name in directive]
    return f"{directive.name}({', '.join([*own, *shared])})"


def shrunken_fit(
    study: Study,
    directive: Directive,
    text: str,
    surface: Surface,
    found: Coefficients,
    again: Callable[[Fitter], Fit],
    uncertainty: tuple[Floats, Covariance] | None = None,
) -> Fit:
    """`found` has one row. An average has `uncertainty`: the covariance matrix of that row, and the rest."""
    fitter, candidates, places = study.fitter, surface.candidates, positions(found.members)

    def solve() -> tuple[Estimate, None]:
        among = study.design.self_contained().encoder.only(study.fit.terms, is_hierarchical(study, directive))
        encoder, columns, context = among.only(places), candidates.columns(places), fitter.context
        deviance, n = float(surface.deviances(found, None)[0]), context.n
        if uncertainty:
            matrix, covariance = uncertainty
            values, vectors = np.linalg.eigh(matrix[np.ix_(columns, columns)])
            root = np.zeros((len(columns), len(matrix)))
            root[:, columns] = (vectors * np.sqrt(np.maximum(values, 0) / (covariance.dispersion or 1))).T
            root = candidates.unstandardize(root).T[columns]
        else:
            df = np.inf if not fitter.family.has_dispersion else n - len(columns) if len(columns) < n else n
            covariance = Covariance(deviance / df if fitter.family.is_normal else 1.0, df, gives="nothing")
            root = np.zeros((len(columns), 0))
        layout, null_space = encoder.layout, NullSpace.empty(len(columns))
        if len(columns) < n and any(
            len(t) > 1 and layout.levels.keys() & dict(t.powers) for t in layout.terms
        ):
            null_space = candidates.rfactor.solve(columns).null_space  # a cell may be empty
        scale = candidates.rfactor.scale(layout.intercept)[columns]
        kind: Literal["average", "lasso"] = "average" if uncertainty else "lasso"
        estimate = ShrunkenEstimate(
            encoder=encoder,
            family=replace(fitter.family, theta=float(found.theta[0])),
            solution=GivenSolution.of(surface.raw(found.coef[0])[columns], root, null_space, scale, deviance),
            covariance=covariance,
            n=n,
            deviance=deviance,
            null_deviance=context.null_deviance,
            floor=context.floor,
            null_intercept=fitter.full[0].null_intercept,
            mean_weight=surface.weight(None) / n,
            kind=kind,
            directive=text,
            among=among.layout,
        )
        return replace(estimate, smearing=find_smearing(estimate.point, study.design)), None

    return Fit(fitter, tuple(study.fit.terms[place] for place in places), solve, again)
