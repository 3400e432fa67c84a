"""Groups of poor households in a Costa Rican survey; docs/households.md discusses the result.

python clients/examples/households.py DATA/households/train.csv OUT_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from branchline.analysis.density import cluster_table
from branchline.analysis.report import render_report
from branchline.analysis.settings import Indicator, Settings
from branchline.tables import Table, read_table

# Chosen from the survey's codebook, without a look at the recorded poverty level.
INDICATORS = (
    Indicator(column="meaneduc", worse="low", cause="schooling"),
    Indicator(column="dependency", cause="few earners"),
    Indicator(column="dis", cause="disability"),
    Indicator(column="overcrowding", cause="crowding"),
    Indicator(column="epared1", cause="bad walls"),
    Indicator(column="etecho1", cause="bad roof"),
    Indicator(column="eviv1", cause="bad floor"),
    Indicator(column="cielorazo", worse="low", cause="no ceiling"),
    Indicator(column="abastaguadentro", worse="low", cause="no indoor water"),
    Indicator(column="energcocinar4", cause="cooks on wood"),
    Indicator(column="refrig", worse="low", cause="no refrigerator"),
    Indicator(column="computer", worse="low", cause="no computer"),
)


def explained(poor: np.ndarray, labels: np.ndarray) -> float:
    """The share of the variance in being poor that lies between the groups."""
    rates = np.bincount(labels + 1, poor) / np.maximum(np.bincount(labels + 1), 1)
    return float(rates[labels + 1].var() / poor.var())


def main(survey: Path, folder: Path) -> None:
    people = read_table(survey)
    households = Table(people.frame.filter(people.values("parentesco1").values == 1))
    poor = households.values("Target").values <= 2
    print(f"{len(households):,} households, {poor.mean():.0%} of them recorded as poor")

    folder.mkdir(parents=True, exist_ok=True)
    for name, indicators in (("all-columns", ()), ("indicators", INDICATORS)):
        found = cluster_table(households, Settings(indicators=indicators, label="Target"))
        report = render_report(found, "Households in Costa Rica")
        (folder / f"{name}.html").write_text(report, encoding="utf-8")
        shuffle = np.random.default_rng(0).permutation
        chance = max(explained(shuffle(poor), found.labels) for _ in range(1000))
        print(f"\n{name}: {found.headline()}")
        print(", ".join(f"{key} {value:.2f}" for key, value in found.scores.named().items()))
        print(
            f"The groups explain {explained(poor, found.labels):.1%} of who is poor; "
            f"the best of 1,000 shuffles explains {chance:.1%}."
        )

    rates = {n: poor[found.labels == n].mean() for n in range(len(found.profiles.sizes))}
    for cluster in sorted(rates, key=rates.get, reverse=True):
        causes = ", ".join(each.cause for each in found.profiles.characteristics(cluster))
        size = found.profiles.sizes[cluster]
        print(f"{cluster:3} {size:6} households {rates[cluster]:4.0%} poor  {causes}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
