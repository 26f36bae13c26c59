import decimal
import io
import pickle
import re
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.text import Text
from report.drawn import labels
from report.specimens import data

import regsel_formula as rs
from regsel_formula.report.plots.numbers import distinct_numbers, interval_numbers, number, tick_numbers


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (448_213, "448,200"),
        (-0.000123456, "−0.0001235"),
        (2006, "2006"),
        (0, "0"),
        (4.5e12, "4.5×10¹²"),
        (1e-7, "10⁻⁷"),
    ],
)
def test_a_number_reads_as_in_print(value, text):
    assert number(value) == text


def test_numbers_that_stand_together_have_the_digits_that_tell_them_apart():
    assert distinct_numbers([448_210, 448_230]) == ["448,210", "448,230"]
    assert tick_numbers([-0.1, 1e-17, 0.1 + 0.2]) == ["−0.1", "0.0", "0.3"]
    assert tick_numbers([5000, 10_000]) == ["5,000", "10,000"]
    assert interval_numbers([1.00012, 1.00001, 1.00023], -2) == ["1.00012", "1.00001", "1.00023"]


def value_of(text):
    text = text.translate(str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789", ","))
    return float(text.replace("×10", "e"))


@pytest.mark.parametrize(("shift", "unit"), [(448_200, 1), (0, 1e6), (1e9, 1), (0, 1e-9), (0, 3e15)])
def test_ticks_say_where_they_are_and_do_not_touch(shift, unit):
    d = data().assign(x=lambda d: shift + unit * d.x)

    figure = rs.fit("y ~ x", d).plot("effects")
    figure.savefig(io.BytesIO())

    axis = figure.axes[0].xaxis
    texts = [re.sub("^(−?)10(?=[⁻⁰¹²³⁴⁵⁶⁷⁸⁹])", r"\g<1>1×10", text) for text in labels(axis.get_ticklabels())]
    assert len(texts) > 1 and not axis.get_offset_text().get_text()
    np.testing.assert_allclose(list(map(value_of, texts)), axis.get_ticklocs(), rtol=1e-12, atol=1e-12 * unit)
    assert not any(
        a.overlaps(b) for a, b in pairwise(text.get_window_extent() for text in axis.get_ticklabels())
    )


@pytest.mark.parametrize("unit", [1e6, 1e-7])
@pytest.mark.parametrize(
    ("directives", "kinds"),
    [
        (
            "select(PRESS, method=all) | validate(folds=3)",
            "subsets terms validation effects contour residuals",
        ),
        ("select(F, method=forward)", "steps forest added"),
        ("lasso()", "path cv"),
    ],
)
def test_no_text_has_a_computers_exponent(unit, directives, kinds):
    d = data().assign(y=lambda d: unit * (d.y + d.x * d.z), x=lambda d: unit * d.x, z=lambda d: unit * d.z)
    result = rs.fit(f"y ~ x*z | {directives}", d)

    for kind in kinds.split():
        figure = result.plot(kind, **({"x": "x", "by": "z"} if kind == "contour" else {}))
        figure.savefig(io.BytesIO(), dpi=30)
        assert not [
            text for text in labels(figure.findobj(Text)) if re.search(r"\de[-+−]?\d|mathdefault", text)
        ]


def test_numbers_do_not_depend_on_the_programs_decimal_context():
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_DOWN):
        assert number(448_213) == "448,200"
        assert tick_numbers([0.125, 0.25]) == ["0.125", "0.250"]
        assert interval_numbers([1.236, 0.5, 2.0], -2) == ["1.24", "0.50", "2.00"]


def test_a_figure_with_a_logarithmic_axis_can_be_sent_to_another_process():
    rng = np.random.default_rng(0)
    figure = rs.fit("y ~ x | lasso()", {"x": np.arange(30), "y": rng.normal(np.arange(30))}).plot("cv")

    assert pickle.loads(pickle.dumps(figure)).axes[0].xaxis.get_major_formatter()(0.01) == "0.01"
