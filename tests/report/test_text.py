from wcwidth import wcswidth

import regsel_formula as rs


def test_the_summary_tells_the_story_in_order_and_is_what_the_repl_shows(cement):
    result = rs.fit("y ~ x1^2 + x2 + x3 | test(x3) | select(Cp, method=backward) | anova()", cement)
    story = repr(result)

    landmarks = [
        "13 used",
        "x1, x1^2, x2, x3",
        "x1 = 7.46154",
        "Partial F",
        "drop",
        "Chosen model: y ~",
        "Intercept",
        "p_search allows for the search",
        "PRESS",
        "Residuals",
    ]
    places = [story.index(landmark) for landmark in landmarks]
    assert places == sorted(places)
    assert story == str(result) == result.summary()


def test_tables_line_up_with_chinese_names(cement):
    lines = rs.fit("y ~ 收缩压 + x2", cement.rename(columns={"x1": "收缩压"})).summary().splitlines()

    start = next(number for number, line in enumerate(lines) if "estimate" in line)
    assert "收缩压" in lines[start + 2]
    assert len({wcswidth(line) for line in lines[start : start + 4]}) == 1


def test_many_candidates_are_shortened(patients):
    assert "and 15 more" in " ".join(
        rs.fit("PCr ~ poly(BMI, age, height, sodium, degree=3) | order()", patients).summary().split()
    )


def test_a_name_cannot_drive_the_terminal(cement):
    assert "\x1b" not in rs.fit("y ~ .", cement.rename(columns={"x1": "\x1b[2J"})).summary()


def test_a_long_interaction_breaks_after_a_colon():
    data = {"y": [1, 3, 2, 7, 4, 9, 8, 5], "region": ["Central", "Metropolitan area of the capital"] * 4}

    result = rs.fit("y ~ region*sex", data | {"sex": ["Female"] * 4 + ["Male, as registered"] * 4})

    assert "\n    sex[T.Male, as registered]\n" in result.summary()


def test_a_table_that_goes_on_below_repeats_all_that_names_a_row():
    data = {
        "y": [1, 3, 2, 7, 4, 9, 8, 5],
        "sex": ["Female", "Male"] * 4,
        "language": ["English"] * 4 + ["French"] * 4,
    }

    summary = rs.fit("I(y/1000) ~ sex*language | differences(sex, by=language)", data).summary()

    assert "sex language combination Male English sex[T.Male] Male French" in " ".join(summary.split())
