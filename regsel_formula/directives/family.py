"""family: its options, and the Family that a formula and its response ask for."""

from dataclasses import replace

from regsel_formula.design.encoder import Encoder
from regsel_formula.design.response import ResponseCoding
from regsel_formula.directives.study import Procedure
from regsel_formula.language.options import Directive, Option, Signature, one_of, switch, whole
from regsel_formula.language.plan import Plan
from regsel_formula.language.syntax import Node
from regsel_formula.language.variables import Variable, estimates_power, read_constant, read_row_value
from regsel_formula.models.families import BINOMIAL, FAMILIES, GAUSSIAN
from regsel_formula.models.family import Family
from regsel_formula.models.links import LINKS

_OTHER_NAMES = {
    "normal": "gaussian",
    "logistic": "binomial",
    "bernoulli": "binomial",
    "negative_binomial": "negbin",
    "negative.binomial": "negbin",
}


def declared_family(plan: Plan) -> Family | None:
    return next(map(_read, plan.named("family")), None)


def family_of(plan: Plan, coding: ResponseCoding) -> Family:
    """Unless the formula says, a response with two classes is binomial, and any other is normal."""
    check_directives(plan, family := declared_family(plan) or (BINOMIAL if coding.classes else GAUSSIAN))
    return family


def check_directives(plan: Plan, family: Family) -> None:
    if plan.response and estimates_power(plan.response.node) and not family.is_normal:
        cause = f"boxcox looks for normal errors, which family({family.name}) does not have."
        raise plan.response.node.error(cause, "Keep one of the two.")
    for directive in plan.directives:
        if isinstance(directive.signature, Procedure):
            directive.signature.check_family(directive, family)


def response_coding(plan: Plan) -> ResponseCoding:
    """As far as the formula decides it."""
    family, trials = declared_family(plan), next((each["trials"] for each in plan.named("family")), None)
    return ResponseCoding(None if (family is None or family.is_binomial) and not trials else (), trials)


def write_family(family: Family, encoder: Encoder) -> str:
    options = [family.name, *[f"link={family.link.name}"] * (family.link is not FAMILIES[family.name].link)]
    options += [f"trials={encoder.coding.trials.text}"] if encoder.coding.trials else []
    return f"family({', '.join(options + ['firth=true'] * family.firth)})"


def _read(directive: Directive) -> Family:
    family = FAMILIES[directive["name"]]
    return replace(family, link=LINKS[directive["link"] or family.link.name], firth=directive["firth"])


def _check(directive: Directive) -> None:
    family = FAMILIES[directive["name"]]
    if "link" in directive and directive["link"] not in (links := family.distribution.losses):
        cause = f'family({family.name}) has no link "{directive["link"]}".'
        raise directive.error("link", cause, f"Its links are: {', '.join(links)}.")
    if "trials" in directive and not family.is_binomial:
        cure = "Use family(binomial), or for a rate add offset(log(exposure)) to the terms."
        raise directive.error("trials", f"trials does not apply to family({family.name}).", cure)
    if directive["firth"] and family is not BINOMIAL:
        raise directive.error("firth", "firth applies only to family(binomial).", "Remove it.")


def _read_name(node: Node) -> str:
    if node.kind == "call":
        raise node.error(
            "A family takes no brackets of its own.", "Write, say, family(binomial, link=probit)."
        )
    return one_of("There is no family", FAMILIES, _OTHER_NAMES)(node)


def _read_trials(node: Node) -> Variable:
    if node.number is None:
        return read_row_value(node)
    whole(1)(node)
    return read_constant(node)


FAMILY = Signature(
    name="family",
    example="family(binomial)",
    help="The distribution of the response. Without it, text with two levels is binomial, and numbers are gaussian.",
    options=(
        Option("name", _read_name, ", ".join(FAMILIES) + ".", GAUSSIAN.name),
        Option(
            "link",
            one_of("There is no link", LINKS),
            "For binomial: logit (the default), probit or cloglog. For gamma: log (the default) or inverse.",
        ),
        Option("trials", _read_trials, "For binomial: what the response counts successes out of."),
        Option("firth", switch, "For binomial: Firth's correction, which is finite under separation.", False),
    ),
    positional=2,
    check=_check,
    repeatable=False,
    sets_aside=True,
)
