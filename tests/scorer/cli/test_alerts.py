import csv
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.commands import msofa

__all__ = ["msofa"]


def stay(stay_id, outcome, crash_hour=None, **admit):
    """A synthetic stay of 48 hours, with no blood gas before its crash."""

    def event(hour, code, value=None, **fields):
        time = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
        return {"stay_id": stay_id, "time": time.isoformat(), "code": code, "value": value, **fields}

    yield event(0, "admit", **admit)
    yield from (event(hour, "map", 80) for hour in range(48))
    if crash_hour:
        yield event(crash_hour, "ventilation", "invasive")
        yield event(crash_hour, "fio2", 100, unit="%")
        yield event(crash_hour, "pao2", 55, unit="mmHg")
        yield event(crash_hour, "norepinephrine", 0.5, unit="ug/kg/min")
    yield event(48, "discharge", outcome)


@pytest.fixture
def unit(tmp_path):
    stays = [
        stay("died", "dead", 38.5),
        stay("saved", "alive", 9.5),
        stay("died at once", "dead", 47.5),
        stay("well", "alive"),
        stay("simulated", "dead", 9.5, test=True),
    ]
    (tmp_path / "unit.jsonl").write_text("".join(json.dumps(event) + "\n" for one in stays for event in one))
    return "unit.jsonl"


def lines(tmp_path):
    with (tmp_path / "alerts.csv").open() as file:
        return list(csv.DictReader(file))


def test_each_crash_alerts_once_in_its_own_hour_and_the_report_counts_them(msofa, unit, tmp_path):
    said = msofa("alerts", unit, "--out", "alerts.csv", "--report", "report.html").err
    found = {line["stay_id"]: line for line in lines(tmp_path)}
    assert [(line["stay_id"], line["hour"], line["rule"]) for line in lines(tmp_path)] == [
        ("died", "39", "sofa_rise"),
        ("saved", "10", "sofa_rise"),
        ("died at once", "48", "sofa_rise"),
    ]
    assert found["died"]["window_end"] == "2027-01-02T15:00:00Z"
    assert found["died"]["text"].startswith("Lungs 4, newly measured; Circulation 4 by the dose, up from 0")
    assert "1 test stays are left out" in said
    cells = " ".join(re.sub(r"<[^>]+>", " ", (tmp_path / "report.html").read_text()).split())
    # 3 alerts in 8 bed-days. The one in a stay's last hour flags nobody.
    assert "all rules 3 0.38 33% 50% 50% 1 of 2 9 (9–9)" in cells
    assert "4 (chosen) 3 0.38" in cells


def test_the_limits_come_from_the_sites_file_unless_an_option_is_given(msofa, unit, tmp_path):
    (tmp_path / "site.toml").write_text('[alerts]\nrules = ["high_risk"]\nhigh_risk = 1')
    msofa("alerts", unit, "--out", "alerts.csv", "--site", "site.toml")
    assert lines(tmp_path) == []
    msofa("alerts", unit, "--out", "alerts.csv", "--site", "site.toml", "--high-risk", 0)
    assert [(line["hour"], line["rule"]) for line in lines(tmp_path)] == [("0", "high_risk")] * 4


@pytest.mark.parametrize("line", ["high_risk = 30", "quiet = 5", 'rules = ["sofa"]', "rise = nan"])
def test_a_wrong_limit_is_named(msofa, unit, tmp_path, line):
    (tmp_path / "site.toml").write_text(f"[alerts]\n{line}")
    refusal = msofa("alerts", unit, "--out", "alerts.csv", "--site", "site.toml", status=2).err
    assert f"alerts.{line.split()[0]}" in refusal


def test_the_defaults_meet_their_target_on_the_mimic_iv_demo(msofa, data):
    said = msofa("alerts", data("mimic-iv-demo"), "--out", "alerts.csv").err
    assert float(re.search(r"([\d.]+) a bed-day", said)[1]) <= 0.35
    assert int(re.search(r"(\d+) of 20 deaths", said)[1]) >= 15
