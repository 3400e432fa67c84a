import json
import random

import numpy as np
import pytest

from branchline.errors import InvalidInput
from branchline.tables import Recipe, fit_recipe, read_table


def table_of(records):
    return read_table(json.dumps(records).encode())


@pytest.fixture(scope="module")
def staff():
    draw = random.Random(0)
    return [
        {
            "StaffNumber": 100 + at,
            "age": draw.choice([None, *range(20, 60)]),
            "pay": draw.uniform(1e3, 1e4),
            "team": draw.choice(["Sales", "sales ", "Lab", "Shop", None]),
            "remote": draw.choice([True, False]),
            "hired": f"2020-01-{draw.randint(1, 28):02}",
            "remark": f"remark {at} of many",
            "hours": 40,
            "bonus": at if at < 9 else None,
        }
        for at in range(120)
    ]


def test_notes_say_what_became_of_each_column(staff):
    recipe, notes = fit_recipe(table_of(staff), exclude=["REMOTE"])
    assert (recipe.names, recipe.width) == (["age", "pay", "team"], 5)
    assert {note.name: note.reason for note in notes if note.use == "left out"} == {
        "StaffNumber": "an id",
        "remote": "set aside",
        "hired": "dates; used only if chosen",
        "remark": "free text or ids",
        "hours": "constant",
        "bonus": "empty in 92% of rows",
    }
    pay = recipe.encode_table(table_of(staff))[:, 1]
    assert (pay.mean(), pay.std()) == pytest.approx((0, 1))


@pytest.mark.parametrize("columns", [["pay", "remote"], ["age", "pay", "team", "remote", "hired"]])
def test_records_lists_and_files_are_encoded_alike(staff, columns):
    table = table_of(staff)
    fitted, _ = fit_recipe(table, columns)
    recipe = Recipe.model_validate_json(fitted.model_dump_json())
    expected = fitted.encode_table(table)
    assert np.isfinite(expected).all()
    as_csv = read_table(table.frame.write_csv().encode())
    for found in (
        recipe.encode_records(staff),
        recipe.encode_records([{key.upper(): cell for key, cell in row.items()} for row in staff]),
        recipe.encode_records([[row[name] for name in columns] for row in staff]),
        recipe.encode_records(as_csv.frame.to_dicts()),
        recipe.encode_table(as_csv),
        recipe.encode_table(
            read_table(table.frame[columns].write_csv(include_header=False).encode())
        ),
    ):
        np.testing.assert_array_equal(found, expected)
    assert recipe == fitted
    assert recipe.encode_records([]).shape == (0, recipe.width)


def test_an_unseen_category_is_all_zeros_and_a_gap_is_the_median():
    recipe, _ = fit_recipe(read_table(b"x,k\n1,a\n2,b\n9,a\n"), scale=False)
    assert recipe.encode_records([{"x": None, "k": "new"}]).tolist() == [[2, 0, 0]]
    assert recipe.encode_records([{"x": float("nan"), "k": "B"}]).tolist() == [[2, 0, 1]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": 1}, "row 2 lacks the column 'y'"),
        ({"x": 1, "y": "abc"}, "row 2, column 'y' holds 'abc'"),
        ({"x": [1], "y": 2}, "row 2, column 'x' holds"),
        ({"x": 1, "y": float("inf")}, "row 2, column 'y' holds inf"),
        ({"x": 1, "y": 10**400}, "row 2, column 'y'"),
        ([1, 2, 3], "row 2 has 3 values, where 2 are needed: x, y"),
        ("text", "row 2 has 1 values"),
    ],
)
def test_a_wrong_record_is_named(row, message):
    recipe, _ = fit_recipe(read_table(b"x,y\n1,2\n3,5\n"))
    with pytest.raises(InvalidInput, match=message):
        recipe.encode_records([[1, 2], row])


def test_a_wrong_table_is_named():
    recipe, _ = fit_recipe(read_table(b"x,y\n1,2\n3,5\n"))
    with pytest.raises(InvalidInput, match="no column 'y'; it has x, z"):
        recipe.encode_table(read_table(b"x,z\n1,2\n"))
    with pytest.raises(InvalidInput, match="row 2, column 'y' holds 'two'"):
        recipe.encode_table(read_table(b"x,y\n1,2\n1,two\n"))


def test_one_wild_value_does_not_flatten_a_column():
    values = [*np.random.default_rng(0).normal(size=200), 1e9]
    recipe, _ = fit_recipe(table_of([{"x": value} for value in values]))
    assert 0.5 < recipe.features[0].scale < 2
