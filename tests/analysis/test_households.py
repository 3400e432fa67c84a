import re
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "clients" / "examples" / "households.py"


def test_groups_by_indicators_differ_in_recorded_poverty(data_dir, tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"](data_dir / "households" / "train.csv", tmp_path)
    printed = capsys.readouterr().out
    assert printed.startswith("2,973 households")
    explained, by_chance = re.findall(r"explain (.*)% of who.* explains (.*)%", printed)[-1]
    assert float(explained) > 3 * float(by_chance)
    assert "bad roof" in (tmp_path / "indicators.html").read_text()
