"""Ctrl-C and an operator stop a query that real servers are working on."""

import signal
import threading

import pytest
from conftest import EXAMPLES, wait_until

import veilsum

SQL = "SELECT SUM(kwh) FROM readings WHERE time < '2026-03-01'"
ARCHIVE = '[archive]\npath = "archive"\nexecutor = "spark"\npython = "./executor"\nspark."spark.master" = "none"\n'


def test_a_query_ends_on_both_servers(site):
    site.deploy((EXAMPLES / "task.toml").read_text())
    # An executor that never answers makes a query over the archive endless.
    (site.folder / "executor").write_text("#!/bin/sh\nexec cat 3>&1 >/dev/null\n")
    (site.folder / "executor").chmod(0o755)
    settings = site.folder / "d/helper/settings.toml"
    settings.write_text(settings.read_text().replace("rollup_mib = 256", "rollup_mib = 0") + ARCHIVE)
    site.serve("d/helper")
    site.serve("d/leader")
    veilsum.Device(site.folder / "d/devices").upload(EXAMPLES / "readings.csv", EXAMPLES / "homes.csv")
    analyst = veilsum.Analyst(site.folder / "d/analyst")
    analyst.query(SQL)
    wait_until(lambda: site.status("d/helper")["archived"])

    def stopped_by(stop, error):
        thread = threading.Thread(target=lambda: stop(wait_until(lambda: site.status("d/helper")["queries"])[0]["id"]))
        with pytest.raises(error) as raised:
            thread.start()
            analyst.query(SQL)
        thread.join()
        wait_until(lambda: not site.status("d/leader")["queries"] and not site.status("d/helper")["queries"])
        return raised.value

    stopped_by(lambda _: signal.raise_signal(signal.SIGINT), KeyboardInterrupt)
    refusal = stopped_by(lambda query: site.run("cancel", "d/helper", query), veilsum.RefusedError)
    assert refusal.reason == "cancelled"
