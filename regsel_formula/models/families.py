"""The table of families, which `family(...)` and saved files look names up in."""

from dataclasses import replace

from regsel_formula.models import distributions
from regsel_formula.models.family import Family
from regsel_formula.models.glm.fitter import GlmFitter
from regsel_formula.models.least_squares.fitter import LeastSquaresFitter
from regsel_formula.models.links import IDENTITY, LOG, LOGIT

_OF_QUASI = {"QAIC": "AIC", "QBIC": "BIC"}
_OF_LEAST_SQUARES = {
    "Cp": "AIC",
    "adjR2": "AIC",
    "MSE": "AIC",
    "PRESS": "CV",
    "SSE": "deviance",
    "R2": "deviance",
}

GAUSSIAN = Family(
    name="gaussian",
    distribution=distributions.NORMAL,
    link=IDENTITY,
    criteria=("SSE", "MSE", "R2", "adjR2", "Cp", "AIC", "AICc", "BIC", "PRESS"),
    compared=("MSE", "R2", "adjR2"),
    refused=_OF_QUASI | {"deviance": "SSE"},
    fitter=LeastSquaresFitter,
    has_dispersion=True,
)
BINOMIAL = Family(
    name="binomial",
    distribution=distributions.BINOMIAL,
    link=LOGIT,
    criteria=("deviance", "null_deviance", "loglik", "AIC", "AICc", "BIC"),
    compared=("deviance", "null_deviance"),
    refused=_OF_QUASI | _OF_LEAST_SQUARES,
    fitter=GlmFitter,
)
_POISSON = replace(BINOMIAL, name="poisson", distribution=distributions.POISSON, link=LOG)
_NEGATIVE_BINOMIAL = replace(
    _POISSON,
    name="negbin",
    distribution=distributions.NEGATIVE_BINOMIAL,
    criteria=(*BINOMIAL.criteria, "theta"),
    compared=(*BINOMIAL.compared, "theta"),
    # Each model has its own theta, so a smaller deviance need not be a better fit.
    refused=_OF_QUASI | _OF_LEAST_SQUARES | dict.fromkeys(["SSE", "R2", "deviance"], "AIC"),
)


def _with_dispersion(family: Family) -> Family:
    criteria, compared = (*family.criteria, "dispersion"), (*family.compared, "dispersion")
    return replace(family, criteria=criteria, compared=compared, has_dispersion=True)


def _quasi(family: Family) -> Family:
    refused = _OF_LEAST_SQUARES | dict.fromkeys(["AIC", "AICc", "Cp", "adjR2", "MSE"], "QAIC")
    refused |= dict.fromkeys(["BIC", "EBIC", "EBICc"], "QBIC")
    return replace(_with_dispersion(family), name=f"quasi{family.name}", refused=refused, is_quasi=True)


_GAMMA = _with_dispersion(replace(_POISSON, name="gamma", distribution=distributions.GAMMA))
FAMILIES = {
    family.name: family
    for family in [
        GAUSSIAN,
        BINOMIAL,
        _POISSON,
        _NEGATIVE_BINOMIAL,
        _GAMMA,
        _quasi(BINOMIAL),
        _quasi(_POISSON),
    ]
}
