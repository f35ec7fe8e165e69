"""An analyst's views, against real servers."""

from datetime import date

import pytest
from conftest import EXAMPLES

import veilsum

TASK = (EXAMPLES / "task.toml").read_text()
DP = '[privacy]\nmode = "dp"\nepsilon = 4\nperiod = "1mo"\nlifetime = 48'
SQL = "SELECT time::date AS day, SUM(kwh) AS kwh FROM readings WHERE time < '2026-03-01' GROUP BY day"


@pytest.fixture
def analyst(site):
    site.deploy(TASK[: TASK.index("[privacy]")] + DP)
    site.serve("d/helper")
    site.serve("d/leader")
    veilsum.Device(site.folder / "d/devices").upload(EXAMPLES / "readings.csv", EXAMPLES / "homes.csv")
    return veilsum.Analyst(site.folder / "d/analyst", retry_for=0)


def test_a_view_is_paid_for_once_and_read_without_a_server(site, analyst):
    with pytest.raises(veilsum.QueryError, match="LIMIT"):
        analyst.add_view("days", SQL + " LIMIT 3")
    analyst.add_view("days", SQL, epsilon=2.8, from_time=date(2026, 2, 16))
    assert analyst.view("days").column_names == ["day", "kwh", "kwh_low", "kwh_high"]
    assert [analyst.refresh_views(), analyst.refresh_views("days")] == [{"days": 13}, {"days": 0}]
    assert float(analyst.budget()["spent"][0].as_py()) == 1.3

    site.kill("d/leader")
    rows = analyst.view("days").to_pylist()
    assert [row["day"] for row in rows] == [date(2026, 2, day) for day in range(16, 29)]
    assert all(row["kwh_low"] < row["kwh"] < row["kwh_high"] for row in rows)
    assert analyst.views().select(["name", "buckets"]).to_pylist() == [{"name": "days", "buckets": 13}]
    analyst.drop_view("days")
    with pytest.raises(veilsum.InputError, match="no view"):
        analyst.view("days")


def test_a_starved_view_is_warned_of_and_raises_after_the_others_are_refreshed(analyst, caplog):
    analyst.add_view("a", SQL, epsilon=2.8, from_time="2026-02-16")
    analyst.add_view("b", SQL.replace("03-01", "01-03"), from_time="2026-01-01")
    analyst.query("SELECT SUM(kwh) FROM readings WHERE time >= '2026-02-01' AND time < '2026-03-01'", epsilon=3.5)
    assert 'too little left for the view "a"' in caplog.text
    with pytest.raises(veilsum.RefusedError, match="8 buckets left out") as raised:
        analyst.refresh_views()
    assert raised.value.reason == "over-budget"
    assert [len(analyst.view(name)) for name in "ab"] == [5, 2]
