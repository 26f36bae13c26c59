"""What people bring from R, Stata and patsy, each with its equivalent here or a plain refusal."""

import re
from collections.abc import Container

from regsel_formula.errors import FormulaError
from regsel_formula.language.syntax import Node, spell
from regsel_formula.quoting import backticked, quote_name

MIXED = "Mixed models, with random effects, are not supported."
_COMPUTE = "Compute the column first, and name it in the formula."


def _each(names: str, cause: str, cure: str) -> dict[str, tuple[str, str]]:
    return dict.fromkeys(names.split(), (cause, cure))


# A cause, or "" for a mere difference of spelling, and a cure. See `_fields` for what stands in braces.
_FUNCTIONS = {
    **_each("Q", "", "Write {quoted}."),
    **_each("relevel fct_relevel", "", "Write C({x}, ref={second})."),
    **_each("as.character as.ordered ordered as_factor pd.Categorical", "", "Write C({x})."),
    **_each("as.numeric as.integer as.double float int", "", "Write I({x})."),
    **_each("ln", "", "Write log({x})."),
    **_each("standardize zscore std", "", "Write scale({x})."),
    **_each("power pow", "", "Write I({operand}^{second})."),
    **_each("square", "", "Write I({operand}^2)."),
    **_each("interaction", "", "Write {crossed}."),
    **_each("c list", "", "Write [{all}]."),
    **_each("inlist", "", "Write {x} in [{rest}]."),
    **_each("inrange between", "", "Write ({x} >= {second} and {x} <= {third})."),
    **_each("rcs cr", "", "Write ns({x}, 4) for a natural cubic spline with 4 degrees of freedom."),
    **_each("bs", "B-splines are not supported.", "Write ns({x}, 4) for a natural cubic spline."),
    **_each(
        "s te ti t2 lo cc pspline",
        "Penalized and local smooths are not supported.",
        "Write ns({x}, 4) for a natural cubic spline with 4 degrees of freedom.",
    ),
    **_each("cluster", "", "For clustered errors, put this after the terms: | robust(cluster={x})."),
    **_each(
        "Error re ranef",
        MIXED,
        "For errors that allow for groups, put this after the terms: | robust(cluster={x}).",
    ),
    **_each(
        "Surv",
        "Survival models are not supported.",
        "For rates, write events ~ x + offset(log(time)) | family(poisson).",
    ),
    **_each(
        "strata",
        "Strata are not supported.",
        "Write C({x}) for an intercept in each, or use by() for a model of each.",
    ),
    **_each(
        "cbind",
        "A response of several columns is not supported.",
        "For successes and failures, write {x} ~ ... | family(binomial, trials={x} + {second}).",
    ),
    **_each(
        "ifelse if_else where cond",
        "Choosing between values is not supported.",
        "Write I({x}) for an indicator.",
    ),
    **_each(
        "is.na isna isnan missing mi complete.cases",
        "A test for missing values is not supported.",
        "Rows with a gap in the model's columns are left out anyway. For another column, write where({x} == {x}).",
    ),
    **_each("lag lead diff shift", "Lags and differences of rows are not supported.", _COMPUTE),
    **_each("cut pd.cut pd.qcut ntile", "Cutting a number into classes is not supported.", _COMPUTE),
    **_each("mean median sd min max sum rank", "Summaries of a column are not supported.", _COMPUTE),
    **_each(
        "pmin pmax minimum maximum round floor ceiling tan tanh sinh cosh asin asinh acos atan expm1 sign logit qlogis",
        "This function is not supported.",
        _COMPUTE,
    ),
}
_DIRECTIVES = {
    **_each("cluster", "", "Write robust(cluster={x})."),
    **_each(
        "vce vcov cov_type", "", "Write robust(HC1), which is Stata's vce(robust), or robust(cluster=id)."
    ),
    **_each("subset filter if query", "", "Write where({x})."),
    **_each("step stepaic stepwise", "", "Write select(AIC, method=stepwise)."),
    **_each("regsubsets", "", "Write select(Cp, method=subsets)."),
    **_each("glmnet cv.glmnet", "", "Write lasso()."),
    **_each("logit logistic", "", "Write family(binomial)."),
    **_each("probit", "", "Write family(binomial, link=probit)."),
    **_each("poisson", "", "Write family(poisson)."),
    **_each("nbreg glm.nb", "", "Write family(negbin)."),
    **_each("emmeans lsmeans margins", "", "Write means({x})."),
    **_each("group_by groupby bysort", "", "Write by({x})."),
    **_each("aweight aweights", "", "Write weights({x})."),
    **_each("absorb fe", "", "Add C({x}) to the terms."),
    **_each("offset", "", "Add offset({x}) to the terms."),
    **_each("random re", MIXED, "For errors that allow for groups, write robust(cluster=id)."),
    **_each("iv instruments", "Instrumental variables are not supported.", "Remove this."),
}
_STATA_PREFIX = re.compile(r"(i|c|i?b(\d+)|[LFD]\d*)\.(.+)")


def foreign_function(call: Node) -> FormulaError | None:
    if call.word.endswith(".isin") and len(call.parts) == 1:
        column = quote_name(call.word.removesuffix(".isin"))
        return call.error('There is no function "isin".', f"Write {column} in {spell(call.parts[0])}.")
    return _refusal(call, _FUNCTIONS.get(call.word), "function")


def foreign_directive(call: Node) -> FormulaError | None:
    return _refusal(call, _DIRECTIVES.get(call.word.casefold()), "directive")


def foreign_contrast(variable: Node, option: Node) -> FormulaError | None:
    """For a second argument of C() as patsy and R write it: Treatment("b"), Sum or contr.sum."""
    name = option.word.casefold().removeprefix("contr.") if option.kind in ("name", "call") else ""
    if name not in ("treatment", "sum", "helmert", "poly", "diff"):
        return None
    has_reference = name == "treatment" and option.parts
    own = f"ref={_arguments(option)[0]}" if has_reference else f"contrast={name}"
    return option.error(f"This option of C({spell(variable)}) needs its name.", f"Write {own}.")


def stata_cure(name: str, columns: Container[str]) -> str | None:
    """For a column with one of Stata's prefixes, as in i.region."""
    match = _STATA_PREFIX.fullmatch(name)
    if not match or match[3] not in columns:
        return None
    if match[1][0] in "LFD":
        return f"Lags and differences of rows are not supported. {_COMPUTE}"
    reference = f", ref={match[2]}" if match[2] else ""
    return f"Write {match[3]}." if match[1] == "c" else f"Write C({match[3]}{reference})."


def _refusal(call: Node, entry: tuple[str, str] | None, kind: str) -> FormulaError | None:
    if entry is None:
        return None
    cause, cure = entry
    return call.error(f'There is no {kind} "{call.word}". {cause}'.strip(), cure.format(**_fields(call)))


def _arguments(call: Node) -> list[str]:
    return [spell(part.parts[1] if part.kind == "keyword" else part) for part in call.parts]


def _fields(call: Node) -> dict[str, str]:
    """The call's own arguments, or stand-ins for those that it lacks."""
    given = _arguments(call) or ["x"]
    first = call.parts[0] if call.parts else None
    if first and first.kind == "call" and first.word == "C" and first.parts:  # relevel(factor(g), "b")
        given[0] = spell(first.parts[0])
    x, second, third = [*given, "...", "..."][:3]
    return {
        "x": x,
        "second": second,
        "third": third,
        "all": ", ".join(given),
        "rest": ", ".join(given[1:]),
        "crossed": ":".join(given),
        "operand": f"({x})" if first and first.kind in ("chain", "prefix", "power") else x,
        "quoted": backticked(first.word if first and not first.parts else x),
    }
