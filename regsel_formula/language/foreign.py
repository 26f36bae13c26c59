"""What people bring as calls from R, Stata and patsy, each with its equivalent here or a plain refusal.

A cure that says "Write" gives the very model that was meant. Anything else on offer is said to be another.
"""

import re
import sys
from collections.abc import Callable

from regsel_formula.errors import FormulaError
from regsel_formula.language.limits import MOST_POWER
from regsel_formula.language.syntax import Node, spell
from regsel_formula.quoting import backticked, quote_name

MIXED = "Mixed models, with random effects, are not supported."
REF_IS_A_NAME = 'ref= takes the name or label of a level, as in ref="b", and not its position or code.'
COMPUTE = "Compute the column first, and name it in the formula."
_SPLINES = "Natural cubic splines are supported, as in ns({x}, 4) or ns({x}, knots=[30, 50])."
_CONDITIONS = ("==", "!=", "<", "<=", ">", ">=", "and", "or")

# A text, with `_fields` in braces; or a function of the call, where the cure depends on the arguments.
type Cure = str | Callable[[Node], str]


def _each(names: str, cause: str, cure: Cure) -> dict[str, tuple[str, Cure]]:
    return dict.fromkeys(names.split(), (cause, cure))


def _relevel(call: Node) -> str:
    """In R, a number here is a position."""
    given, x = _named(call, "x", "ref"), _fields(call)["x"]
    if "ref" in given and given["ref"].kind == "text":
        return f"Write C({x}, ref={spell(given['ref'])})."
    return f"Use C({x}, ref=...). {REF_IS_A_NAME}"


def _as_number(call: Node) -> str:
    value = _named(call, "x").get("x")
    if value and _is_condition(value):
        return f"Write I(1*({spell(value)}))."
    is_whole = call.word in ("as.integer", "int")
    lacking = f"Turning levels into numbers{', like rounding,' * is_whole} is not supported. {COMPUTE}"
    if not value or value.kind != "name":
        return lacking
    return f"{lacking} A column of {'whole ' * is_whole}numbers needs no conversion."


def _choice(call: Node) -> str:
    """Arithmetic does the same only if the value that is not chosen cannot cost the row by being missing."""
    parts = call.parts
    if len(parts) == 3 and _is_condition(parts[0]):
        tested = {node.word for node in parts[0].walk() if node.kind == "name"}
        test, yes, no = map(spell, parts)
        if (yes, no) == ("1", "0"):
            return f"Write I(1*({test}))."
        if all(p.number is not None or (p.kind == "name" and p.word in tested) for p in parts[1:]):
            return f"Write I({yes}*({test}) + {_operand(parts[2])}*(not ({test})))."
    return f"Choosing between such values is not supported. {COMPUTE}"


def _spline(call: Node) -> str:
    """rcs counts its knots, and cr counts the constant too unless it is constrained."""
    given, x = _named(call, "x", "df"), _fields(call)["x"]
    if call.word == "bs" and given.keys() == {"x"}:
        return f"Without knots this is a cubic, so write poly({x}, 3)."
    size = given.get("df") or given.get("parms") or given.get("nk")
    df = size.number if size else 5.0 if call.word == "rcs" else None
    if df and (call.word == "rcs" or (call.word == "cr" and "constraints" not in given)):
        df -= 1
    if df not in range(2, MOST_POWER + 1):
        return _SPLINES.format(x=x)
    return f"The nearest is ns({x}, {df:g}), a natural cubic spline with as many degrees of freedom. Its curve differs."


def _step(call: Node) -> str:
    """Without a scope, R goes backward."""
    given = _named(call, "object", "scope")
    direction = given["direction"].word if "direction" in given else "backward"
    method = {
        "backward": "backward",
        "both": "stepwise, start=full, joint=false",
        "forward": "forward, joint=false",
    }.get(direction)
    k = spell(given["k"]) if "k" in given else "2"
    criterion = "AIC" if k == "2" else "BIC" if re.fullmatch(r"log\((n|nrow\(.*\))\)", k) else None
    if not (method and criterion) or given.keys() - {"object", "direction", "k", "trace"}:
        return (
            "Searches are made by select(), among the formula's terms: it takes a criterion such as AIC or BIC, "
            "method=forward, backward or stepwise, and keep= for the terms that must stay."
        )
    start = " That starts from the empty model." * (direction == "forward")
    return f"Write select({criterion}, method={method}).{start}"


def _glmnet(call: Node) -> str:
    given, own = _named(call), {"lambda": "penalty", "alpha": "mix"}
    options = {name: value for name, value in given.items() if name in own and value.number is not None}
    text = ", ".join(f"{own[name]}={spell(value)}" for name, value in options.items())
    return f"Write lasso({text})." + _without([p for p in call.parts if _value(p) not in options.values()])


def _covariance(call: Node) -> str:
    kind = _value(call.parts[0]).word.upper() if len(call.parts) == 1 else ""
    if re.fullmatch("HC[0-3]|ROBUST", kind):
        return f"Write robust({kind.replace('ROBUST', 'HC1')})."
    return "The choices are robust(HC0) to robust(HC3), and robust(cluster=id). Stata's vce(robust) is robust(HC1)."


def _subset(call: Node) -> str:
    """pandas has the condition in quotes, and dplyr takes several."""
    tests = [value.word if value.kind == "text" else spell(value) for value in map(_value, call.parts)]
    return f"Write where({' and '.join(f'({t})' if len(tests) > 1 else t for t in tests) or 'x > 0'})."


def _bptest(call: Node) -> str:
    studentize = _named(call).get("studentize")
    option = "studentize=false" if studentize and _truth(studentize) is False else ""
    return f"Write breusch_pagan({option})." + _without(
        [p for p in call.parts if _value(p) is not studentize]
    )


# A cause, or "" for a mere difference of spelling, and a cure.
_FUNCTIONS = {
    **_each("Q", "", "Write {quoted}."),
    **_each("relevel fct_relevel", "", _relevel),
    **_each("as.character as_factor pd.Categorical", "", "Write C({x})."),
    **_each("as.ordered ordered", "", "Write C({x}, contrast=poly)."),
    **_each("as.numeric as.integer as.double float int", "", _as_number),
    **_each("ln", "", "Write log({x})."),
    **_each("standardize zscore", "", "Write scale({x}), whose variance divides by n - 1 and not by n."),
    **_each("power pow", "", "Write I({operand}^{exponent})."),
    **_each("square", "", "Write I({operand}^2)."),
    **_each("interaction", "", "Write {crossed}."),
    **_each("c list", "", "Write [{all}]."),
    **_each("inlist", "", "Write {x} in [{rest}]."),
    **_each("inrange between", "", "Write ({x} >= {second} and {x} <= {third})."),
    **_each("rcs cr", "Its way of placing knots is not supported.", _spline),
    **_each("bs", "B-splines are not supported.", _spline),
    **_each("s te ti t2 lo cc pspline", "Penalized and local smooths are not supported.", _SPLINES),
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
    **_each("ifelse if_else where cond", "", _choice),
    **_each(
        "is.na isna isnan missing mi complete.cases",
        "A test for missing values is not supported.",
        "Rows with a gap in the model's columns are left out anyway, and where({x} == {x}) keeps only those that "
        "have a value of {x}. To choose or mark the rows that lack one, compute a column first.",
    ),
    **_each("lag lead diff shift", "Lags and differences of rows are not supported.", COMPUTE),
    **_each("cut pd.cut pd.qcut ntile", "Cutting a number into classes is not supported.", COMPUTE),
    **_each("mean median sd std var min max sum rank", "Summaries of a column are not supported.", COMPUTE),
    **_each(
        "pmin pmax minimum maximum round floor ceiling tan tanh sinh cosh asin asinh acos atan expm1 sign logit qlogis",
        "This function is not supported.",
        COMPUTE,
    ),
}
_DIRECTIVES = {
    **_each("cluster", "", "Write robust(cluster={x})."),
    **_each("vce vcov cov_type", "", _covariance),
    **_each("subset filter if query", "", _subset),
    **_each("step stepaic", "", _step),
    **_each(
        "stepwise",
        "",
        "A search by p-values is select(F), with method=forward, backward or stepwise, and with enter= and remove=.",
    ),
    **_each("regsubsets", "", "Write select(Cp, method=subsets)."),
    **_each("glmnet cv.glmnet", "", _glmnet),
    **_each("logit logistic binomial", "", "Write family(binomial)."),
    **_each("probit cloglog", "", "Write family(binomial, link={name})."),
    **_each("poisson quasipoisson quasibinomial gaussian", "", "Write family({name})."),
    **_each(
        "gamma", "", "Write family(gamma) for the log link, or family(gamma, link=inverse) for R's default."
    ),
    **_each("nbreg glm.nb negbin", "", "Write family(negbin)."),
    **_each("emmeans lsmeans", "", "Write means({x}, weights=equal)."),
    **_each(
        "margins",
        "Averaging the predictions of all the rows is not supported.",
        "The nearest are means() and slopes(), which hold the other numeric columns at their means.",
    ),
    **_each("bptest het_breuschpagan", "", _bptest),
    **_each(
        "hettest ncvtest",
        "A test of the variance against the fitted values is not supported.",
        "The nearest is breusch_pagan(studentize=false), which tests it against the model's terms.",
    ),
    **_each("cooks.distance hatvalues rstudent dffits dfbetas", "", "Write influence()."),
    **_each("group_by groupby bysort", "", "Write by({x})."),
    **_each("aweight aweights", "", "Write weights({x})."),
    **_each("absorb fe", "", "Add {factors} to the terms."),
    **_each("offset", "", "Add offset({x}) to the terms."),
    **_each("random re", MIXED, "For errors that allow for groups, write robust(cluster=id)."),
    **_each("iv instruments", "Instrumental variables are not supported.", "Remove this."),
}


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
    is_r = option.word.startswith("contr.")  # whose first argument is the number of levels
    reference = (
        _named(option, "n", "base").get("base") if is_r else _named(option, "reference").get("reference")
    )
    if name != "treatment" or not reference:
        cure = f"Write contrast={name}." + _without(list(option.parts[is_r:]))
    elif is_r:
        cure = REF_IS_A_NAME
    elif reference.number is None:
        cure = f"Write ref={spell(reference)}."
    else:  # patsy takes it for a position if it is no level
        cure = f"If {spell(reference)} is itself a level, write ref={spell(reference)}. {REF_IS_A_NAME}"
    return option.error(f"This option of C({spell(variable)}) needs its name.", cure)


def arguments_cure(call: Node) -> str:
    """For one of our functions of one variable, with the further arguments that it has in R."""
    given = _named(call, "x", *{"log": ["base"], "scale": ["center", "scale"]}.get(call.word, []))
    value = given.pop("x", None)
    if value and call.word == "log" and given.keys() == {"base"}:
        return f"Write I(log({spell(value)})/log({spell(given['base'])}))."
    if not (value and call.word == "scale" and given.keys() <= {"center", "scale"}):
        return f"Write {call.word}({spell(value) if value else 'x'})." + _without(list(call.parts[1:]))
    x, truths = spell(value), [_truth(given[name]) if name in given else True for name in ("center", "scale")]
    if truths == [True, True]:
        return f"Write scale({x})."
    if truths == [True, False]:
        return f"To center it only, write {x} among the terms, and after them: | center({x})."
    return f"scale({x}) takes the mean and the standard deviation. Other numbers go in I(): I(({x} - 30)/10)."


def _refusal(call: Node, entry: tuple[str, Cure] | None, kind: str) -> FormulaError | None:
    if entry is None:
        return None
    cause, cure = entry
    if callable(cure):
        text = cure(call)
    else:
        text = cure.format(**_fields(call))
        if not cause and cure.startswith(("Write", "Add")):
            used = max((count for field, count in _USES.items() if f"{{{field}}}" in cure), default=0)
            text += _without(list(call.parts[used:]))
    return call.error(f'There is no {kind} "{call.word}". {cause}'.strip(), text)


def _without(arguments: list[Node]) -> str:
    """Owns up to the arguments that a cure drops."""
    return (
        f" That leaves out {', '.join(map(spell, arguments))}, so the result may differ." if arguments else ""
    )


def _value(argument: Node) -> Node:
    return argument.parts[1] if argument.kind == "keyword" else argument


def _named(call: Node, *names: str) -> dict[str, Node]:
    """The arguments by name. `names` are for those that have none, in order; further ones get their position."""
    named = {spell(part.parts[0]): part.parts[1] for part in call.parts if part.kind == "keyword"}
    free = (name for name in names if name not in named)
    return {next(free, str(at)): part for at, part in enumerate(call.parts) if part.kind != "keyword"} | named


def _truth(node: Node) -> bool | None:
    return {"true": True, "t": True, "false": False, "f": False}.get(spell(node).casefold())


def _is_condition(node: Node) -> bool:
    return node.is_chain(*_CONDITIONS) or (node.kind == "prefix" and node.word == "not")


def _operand(node: Node) -> str:
    return f"({spell(node)})" if node.kind in ("chain", "prefix", "power") else spell(node)


def _bare(node: Node) -> str:
    """The g of factor(g)."""
    return spell(node.parts[0] if node.kind == "call" and node.word == "C" and len(node.parts) == 1 else node)


# How many of a call's arguments each field accounts for.
_USES = {"x": 1, "operand": 1, "quoted": 1, "second": 2, "exponent": 2, "third": 3} | dict.fromkeys(
    ("all", "rest", "crossed", "factors"), sys.maxsize
)


def _fields(call: Node) -> dict[str, str]:
    """The call's own arguments, or stand-ins for those that it lacks."""
    values = [_value(part) for part in call.parts] or [Node("name", call.place, "x")]
    x, second, third = [*map(_bare, values), "...", "..."][:3]
    factors = [f"C({_bare(part)})" for part in call.parts if part.kind != "keyword"] or [f"C({x})"]
    return {
        "name": call.word.casefold(),
        "x": x,
        "second": second,
        "third": third,
        "all": ", ".join(map(spell, call.parts)),
        "rest": ", ".join(map(spell, values[1:])),
        "crossed": ":".join(factors),
        "factors": " + ".join(factors),
        "operand": _operand(values[0]),
        "exponent": _operand(values[1]) if len(values) > 1 else "2",
        "quoted": backticked(x if values[0].parts else values[0].word),
    }
