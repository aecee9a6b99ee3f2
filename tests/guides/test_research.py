import json

import pandas as pd

from tests.guides.running import DOCS, following


def test_from_mimic_to_the_papers_figures(data, tmp_path):
    (tmp_path / "mimic-iv").symlink_to(data("mimic-iv-demo"))
    with following("guide-research.md", tmp_path):
        pass
    taken, judged, held_out = (
        set(pd.read_csv(tmp_path / name).stay_id)
        for name in ("sepsis3.csv", "all/cohort.csv", "held-out/cohort.csv")
    )
    assert taken == judged > held_out
    assert len(held_out) == 61 - 54
    assert "Too few deaths to judge" in (tmp_path / "held-out/report.html").read_text()
    assert json.loads((tmp_path / "all/report.json").read_text())["by_hour"]
    assert len(pd.read_csv(tmp_path / "all/coefficients.csv"))
    table = (DOCS / "guide-research.md").read_text().split("|---|---|\n")[1].split("\n\n")[0]
    for line in table.splitlines():
        assert f". {line.split('|')[2].strip()}</h2>" in (tmp_path / "all/report.html").read_text()
