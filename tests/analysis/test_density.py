"""Tables to labels, with the cases that users of other DBSCANs have reported."""

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from branchline.analysis.density import cluster_table
from branchline.analysis.settings import Settings
from branchline.errors import InvalidInput


def cluster(columns, /, **options):
    settings = Settings.checked(options)
    text = columns if isinstance(columns, str) else pl.DataFrame(columns).write_csv()
    return cluster_table(settings.read(text.encode()), settings)


def uses(analysis):
    return {note.name: note.use for note in analysis.points.columns}


def test_a_given_eps_is_exact_dbscan_in_the_columns_own_units(blobs):
    points = blobs[0] * [1, 30]
    found = cluster({"age": points[:, 0], "pay": points[:, 1]}, eps=4, min_samples=4)
    assert found.labels.tolist() == DBSCAN(4, min_samples=4).fit_predict(points).tolist()
    assert set(uses(found).values()) == {"used"}


@pytest.mark.parametrize(("stretch", "use"), [(1, "used"), (5000, "scaled")])
def test_only_unlike_units_are_scaled(blobs, stretch, use):
    points, truth = blobs
    found = cluster({"x": points[:, 0], "y": points[:, 1] * stretch})
    assert set(uses(found).values()) == {use}
    assert adjusted_rand_score(truth, found.labels) > 0.95


@pytest.mark.parametrize("eps", [None, 1.0])
def test_ids_constants_texts_and_answers_change_nothing(blobs, eps):
    (x, y), rows = blobs[0].T, np.arange(300)
    extras = {"id": rows * 7, "version": 0 * rows, "note": [f"n{at}" for at in rows]}
    extras |= {"label": rows % 5, "shift": ["day", "night"] * 150, "when": ["2024-01-31"] * 300}
    found = cluster({"x": x, **extras, "y": y}, eps=eps)
    assert found.labels.tolist() == cluster({"x": x, "y": y}, eps=eps).labels.tolist()
    assert [name for name, use in uses(found).items() if use == "left out"] == list(extras)


def test_chosen_categories_count(blobs):
    columns = {"x": blobs[0][:, 0] / 1000, "shift": ["day", "night"] * 150}
    assert cluster(columns, eps=1, columns=["X,Shift"]).labels.tolist() == [0, 1] * 150


@pytest.mark.parametrize("eps", [None, 1.0])
def test_large_coordinates_with_small_gaps(blobs, eps):
    x, y = np.round(blobs[0].T * 1024) / 1024
    far = cluster({"x": x + 2**31, "y": y + 5e6}, eps=eps)
    assert far.labels.tolist() == cluster({"x": x, "y": y}, eps=eps).labels.tolist()


@pytest.mark.parametrize("eps", [None, 1.0])
@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "inf", "about 3"])
def test_a_row_with_a_gap_keeps_its_place_and_is_named(blobs, cell, eps):
    lines = ["x,y", *(f"{x},{y}" for x, y in blobs[0])]
    whole = cluster("\n".join(lines), eps=eps).labels.tolist()
    found = cluster("\n".join([*lines[:8], f"1,{cell}", *lines[8:]]), eps=eps)
    assert found.labels.tolist() == [*whole[:7], -1, *whole[7:]]
    assert "row 8 (y)" in found.notes[-1]
    assert [(gap.index, gap.columns) for gap in found.points.gaps] == [(7, ["y"])]


def test_a_wide_row_with_one_gap_is_still_clustered(blobs):
    points, truth = blobs
    wide = np.c_[points, np.random.default_rng(1).normal(size=(300, 4)) / 9 + points[:, :1]]
    wide = np.c_[wide, np.random.default_rng(2).normal(size=300) * 3]
    wide[5, -1] = np.nan
    found = cluster({f"x{at}": column for at, column in enumerate(wide.T)})
    assert found.labels[5] == np.median(found.labels[truth == truth[5]]) != -1
    assert "median" in found.notes[0]


@pytest.mark.parametrize("eps", [None, 0.5])
def test_copies_of_two_points_make_two_clusters(eps):
    labels = cluster("x,y\n" + "0,0\n5,5\n" * 10, eps=eps).labels.tolist()
    assert labels in ([0, 1] * 10, [1, 0] * 10)


def test_points_on_a_line_exactly_eps_apart():
    assert set(cluster({"x": range(30), "y": [0] * 30}, eps=1, min_samples=3).labels) == {0}


@pytest.mark.parametrize("eps", [None, 150])
@pytest.mark.parametrize("place", [(0, 0), (78, 15), (-17, 180)])
def test_latitude_and_longitude_are_measured_in_metres(blobs, place, eps):
    east, north = blobs[0].T * 50 / 111_195
    longitude = (place[1] + east / np.cos(np.radians(place[0])) + 180) % 360 - 180
    found = cluster({"Longitude": longitude, "Latitude": place[0] + north}, eps=eps)
    assert adjusted_rand_score(blobs[1], found.labels) > 0.95


def test_places_with_other_columns():
    text = "lat,lon,price\n" + "50,8,100\n50.0001,8,900\n" * 5
    assert set(cluster(text, eps=20).labels) == {0}
    assert set(cluster(text, eps=20, metric="euclidean").labels) == {0, 1}
    with pytest.raises(InvalidInput, match="says nothing of price"):
        cluster(text, eps=20, columns=["lat,lon,price"])
    with pytest.raises(InvalidInput, match="row 11, column 'lat' holds '999'"):
        cluster(text + "999,8,1\n", eps=20)


@pytest.mark.parametrize("eps", [None, 1.0])
def test_tables_with_nothing_to_find_get_a_plain_answer(eps):
    alone = cluster("x,y\n1,2\n", eps=eps)
    assert (alone.labels.tolist(), alone.notes) == ([-1], ["One row is too few to form a cluster."])
    assert set(cluster("x,y\n" + "1,2\n" * 20, eps=eps).labels) == {0}
    assert cluster("x,y\n1,\n,2\n3,\n,4\n", eps=eps).labels.tolist() == [-1] * 4
    with pytest.raises(InvalidInput, match="no rows"):
        cluster("x,y\n", eps=eps)
    with pytest.raises(InvalidInput, match="numbers that vary are needed"):
        cluster("name,town\nAnn,Lima\nBo,Oslo\nCy,Rome\n", eps=eps)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": "-1"}, "eps is '-1', but should be greater than 0"),
        ({"eps": "nan"}, "eps is 'nan'"),
        ({"min_samples": 0}, "min_samples is 0"),
        ({"epsilon": 1}, "'epsilon' is not an option"),
        ({"columns": ["x,z"]}, "no column 'z'; it has x, y"),
        ({"label": "truth"}, "no column 'truth'"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InvalidInput, match=message):
        cluster("x,y\n1,2\n3,4\n", **options)


def test_forgetting_spellings_changes_no_result(blobs):
    points, truth = blobs
    names = [f"site {row}" for row in range(len(truth))]
    columns = {"name": names, "x": points[:, 0], "y": points[:, 1], "truth": truth}
    text = pl.DataFrame(columns).with_columns(zone=pl.format("zone {}", "truth")).write_csv()
    settings = Settings.checked({"label": "Truth"})
    kept, lean = (
        cluster_table(settings.read(text.encode()), settings, keep_spellings=keep)
        for keep in (True, False)
    )
    np.testing.assert_equal(lean.to_json(), kept.to_json())
    assert lean.table.cell(0, "name") is None
