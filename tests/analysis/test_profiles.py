import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn import metrics

from branchline.analysis.density import cluster_table
from branchline.analysis.indicators import read_indicators
from branchline.analysis.medoids import medoids
from branchline.analysis.profiles import Agreement
from branchline.analysis.scores import score
from branchline.analysis.settings import Settings
from branchline.errors import InvalidInput


@pytest.mark.parametrize("seed", range(12))
def test_central_members_have_the_least_total_distance(seed):
    random = np.random.default_rng(seed)
    points = random.exponential(size=(900, random.choice([1, 2, 3, 30]))) + 1e6
    if seed % 3 == 0:
        points = points.round()
    labels = random.integers(-1, 4, 900)
    for cluster, row in enumerate(medoids(points, labels, 4)):
        members = points[labels == cluster]
        assert labels[row] == cluster
        least = cdist(members, members).sum(axis=1).min()
        assert cdist(points[[row]], members).sum() == pytest.approx(least, rel=1e-9)


def test_a_large_clusters_central_member_is_near_its_middle():
    points = np.sort(np.random.default_rng(0).normal(size=(60_000, 1)), axis=0)
    assert abs(medoids(points, np.zeros(60_000, int), 1)[0] - 30_000) < 30


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_their_definitions(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(random.integers(2, 9), size=300)
    labels = np.where(random.random(300) < 0.6, truth % 4, random.integers(6, size=300))
    counts = metrics.cluster.contingency_matrix(truth, labels)
    a, b = counts.sum(axis=1), counts.sum(axis=0)
    assert list(score(truth, labels).named().values()) == pytest.approx(
        [
            counts[linear_sum_assignment(-counts)].sum() / 300,
            metrics.normalized_mutual_info_score(truth, labels, average_method="geometric"),
            metrics.adjusted_rand_score(truth, labels),
            counts.max(axis=0).sum() / 300,
            (a * (2 * counts / np.add.outer(a, b)).max(axis=1)).sum() / 300,
        ]
    )


def test_noise_matches_only_noise():
    assert score([0, 0, 1, 1], [5, 5, -1, -1]).acc == 0.5
    assert score([0, 0, 0], [-1, -1, -1]).f_measure == 0
    assert set(score([0, 0, -1], [5, 5, -1]).named().values()) == {1}


def test_profiles_and_agreement_with_recorded_causes(tmp_path):
    path = tmp_path / "indicators.csv"
    path.write_text("Column;Worse;Cause\nsick_days;High;illness\nschool;lower;schooling\n")
    settings = Settings(eps=1.5, min_samples=3, indicators=read_indicators(path), causes="why")
    lines = ["sick_days,school,age,why"]
    lines += ["9,10,1,Illness", "10,10,50,debt; illness", "8,10,99,debt", "9,10,7,"]
    lines += ["0,0,1,schooling", "0,1,50,schooling", "0,2,99,illness", "5,5,1,illness"]
    found = cluster_table(settings.read("\n".join(lines).encode()), settings)
    summary = [
        (each["size"], each["central_index"], each["characteristics"])
        for each in found.to_json()["clusters"]
    ]
    assert summary == [(4, 0, ["sick_days"]), (3, 5, ["school"])]
    assert found.profiles.central_levels.tolist() == [[0.9, 0], [0, 0.9]]
    assert found.agreement == Agreement(agreeing=4, rows=6, share=4 / 6, unclustered=1)
    assert "low school (mean 1, overall 6)" in map(str, found.profiles.marks[1])


def test_a_wrong_indicator_file_is_named(tmp_path):
    path = tmp_path / "indicators.csv"
    path.write_text("column,worse\nage,high\nschool,sideways\n")
    with pytest.raises(InvalidInput, match=r"indicators\.csv, row 2 has 'sideways'"):
        read_indicators(path)


def test_one_wild_value_does_not_make_everyone_else_worst():
    settings = Settings(eps=1, indicators=[{"column": "school", "worse": "low"}])
    found = cluster_table(settings.read(b"school\n" + b"2\n12\n" * 100 + b"999\n"), settings)
    assert found.profiles.central_levels.tolist() == [[1], [0]]
