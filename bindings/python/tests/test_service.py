"""A device, an analyst and pseudonyms, against real servers."""

import select
import signal
import socket
import threading
from datetime import date, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import EXAMPLES, free_address, wait_until

import veilsum

TASK = (EXAMPLES / "task.toml").read_text()
SQL = "SELECT tariff, SUM(kwh) AS kwh FROM readings WHERE time < '2026-03-01' GROUP BY 1 ORDER BY 1"


def test_a_device_uploads_frames_and_an_analyst_gets_what_run_gives(site):
    site.deploy(TASK)
    device, analyst = veilsum.Device(site.folder / "d/devices"), veilsum.Analyst(site.folder / "d/analyst", retry_for=0)
    with pytest.raises(veilsum.UnavailableError) as raised:
        analyst.query(SQL)
    assert raised.value.reason == "try-again"
    with pytest.raises(veilsum.InputError, match="folder of the analyst"):
        veilsum.Device(site.folder / "d/analyst")

    site.serve("d/helper")
    site.serve("d/leader")
    readings, homes = pd.read_csv(EXAMPLES / "readings.csv"), pl.read_csv(EXAMPLES / "homes.csv")
    assert device.upload(readings, homes) == veilsum.Upload(len(readings), 0, 0, 0, 0)
    readings.to_parquet(site.folder / "again")
    assert f"0 accepted, {len(readings)} repeated" in site.run(
        "upload", "d/devices", "again", "--streams", EXAMPLES / "homes.csv"
    )
    device.withdraw("H01", date(2026, 2, 20))
    kept = readings[(readings["meter"] != "H01") | (readings["day"] < "2026-02-20")]

    assert analyst.would_seal(SQL) and site.status("d/leader")["sealed"] is None
    assert analyst.query(SQL) == veilsum.run(TASK, kept, SQL, homes)
    assert analyst.would_seal(SQL) is None
    with pytest.raises(veilsum.UploadError, match="--revise") as raised:
        device.upload(
            {"meter": ["H02"] * 2, "day": ["2026-03-01", "2026-06-01"], "kwh": [1, 2], "exported": [None] * 2}
        )
    assert raised.value.upload == veilsum.Upload(accepted=1, repeated=0, late=0, refused=1, received=0)
    with pytest.raises(veilsum.RefusedError, match="within-grace"):
        analyst.query("SELECT SUM(kwh) FROM readings WHERE time > '2399-01-01'")


def test_readings_are_revised_and_erased_and_the_task_is_amended(site):
    task = (
        "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nmeasures.v.range = [0, 99]\n"
        "privacy = { mode = 'exact', min_streams = 1 }\n"
    )
    site.deploy(task)
    site.serve("d/helper")
    site.serve("d/leader")
    device, analyst = veilsum.Device(site.folder / "d/devices"), veilsum.Analyst(site.folder / "d/analyst")
    servers = [site.folder / "d/helper", site.folder / "d/leader"]

    def total(measure="v"):
        return analyst.query(f"SELECT SUM({measure}) FROM readings")[0][0].as_py()

    device.upload({"id": ["a", "b"], "day": ["2024-01-01"] * 2, "v": [1, 2]})
    assert total() == 3
    assert device.upload({"id": ["a"], "day": ["2024-01-01"], "v": [4]}, revise=True).held == 1
    device.erase("b")
    assert total() == 3
    assert [veilsum.admit(server) for server in servers] == [veilsum.Admitted(2, 2, 1, done) for done in [False, True]]
    assert total() == 4

    for server in servers:
        amended = veilsum.amend(server, task + "measures.w.range = [0, 9]\n", date(2024, 2, 1))
    assert amended == veilsum.Amended(version=2, is_in_force=True)
    assert device.upload({"id": ["a", "b"], "day": ["2024-02-01"] * 2, "v": [8, 8], "w": [5, 5]}).erased == 1
    assert (total(), total("w")) == (12, 5)


def test_a_withdrawn_stream_stays_out_until_it_is_named(site):
    site.deploy(TASK)
    site.serve("d/helper")
    site.serve("d/leader")
    device, homes = veilsum.Device(site.folder / "d/devices"), EXAMPLES / "homes.csv"

    def day(text):
        return {"meter": ["H01", "H02"], "day": [text] * 2, "kwh": [1, 2], "exported": [None] * 2}

    device.upload(day("2026-03-01"), homes)
    device.withdraw("H01", "2026-03-02")
    later = day("2026-03-05"), homes
    assert device.upload(*later, re_enrol_from="2026-03-04") == veilsum.Upload(1, 0, 0, 0, 0, withdrawn=1)
    with pytest.raises(TypeError, match="re_enrol_from"):
        device.upload(*later, rejoin=["H01"])
    assert device.upload(*later, re_enrol_from="2026-03-04", rejoin=["H01"]) == veilsum.Upload(1, 1, 0, 0, 0)


def test_a_back_end_issues_the_voucher_that_the_command_does(site):
    site.deploy(TASK)
    device, key = veilsum.Device(site.folder / "d/devices"), "ab" * 32
    ours = device.voucher("H01", key, valid_for=timedelta(hours=1))
    commands = site.run("voucher", "d/devices", "--stream", "H01", "--key", key).strip()
    # They differ from the expiry on, which follows the key.
    assert len(ours) == len(commands) and ours.partition(key)[:2] == commands.partition(key)[:2] != (ours, "")
    assert ours != commands
    with pytest.raises(veilsum.InputError, match="public key"):
        device.voucher("H01", "abc")
    with pytest.raises(veilsum.InputError):
        device.voucher("H01", key, valid_for=timedelta(hours=-1))


def test_an_analyst_spends_a_budget(site):
    site.deploy(TASK[: TASK.index("[privacy]")] + '[privacy]\nmode = "dp"\nepsilon = 1\nperiod = "1mo"\nlifetime = 12')
    site.serve("d/helper")
    site.serve("d/leader")
    analyst = veilsum.Analyst(site.folder / "d/analyst")
    sql = "SELECT SUM(kwh) FROM readings WHERE time >= '2026-02-01' AND time < '2026-03-01'"
    assert analyst.query(sql, epsilon=0.75) == analyst.query(sql, epsilon=Decimal("0.75"))
    assert Decimal("0.25") in analyst.budget().to_pylist()[0].values()
    with pytest.raises(veilsum.RefusedError, match="over-budget"):
        analyst.query(sql, epsilon=0.5)
    analyst.query(sql.replace("SUM(kwh)", "SUM(kwh), COUNT(*)"), error=1e9, split=[3, 1])
    first, second = analyst.budget(queries=True).to_pylist()
    assert (first["sql"], first["epsilon"]) == (sql, Decimal("0.75")) and second["epsilon"] < Decimal("0.001")


def test_ctrl_c_ends_an_upload_and_loses_nothing(site):
    site.deploy(TASK)
    files = EXAMPLES / "readings.csv", EXAMPLES / "homes.csv"
    folder = site.folder / "d/devices"
    with pytest.raises(veilsum.UploadError, match="outbox"):
        veilsum.Device(folder, retry_for=0).upload(*files)

    # A leader that takes the call and never answers.
    host, port = site.leader.split(":")
    with socket.create_server((host, int(port))) as leader:
        thread = threading.Thread(target=lambda: select.select([leader], [], []) and signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            thread.start()
            veilsum.Device(folder, retry_for=1e6).upload()
        thread.join()
    site.serve("d/helper")
    site.serve("d/leader")
    wait_until(lambda: site.attempt("upload", "d/devices").returncode == 0)
    assert veilsum.Analyst(site.folder / "d/analyst").query(SQL) == veilsum.run(TASK, files[0], SQL, files[1])


def test_pseudonyms_are_the_commands(site):
    addresses = [f"--address={free_address()}" for _ in range(3)]
    site.run("oprf", "deal", "--servers=3", "--threshold=2", "--count=20", "--dir=o", *addresses)
    site.serve("o/server-1", "oprf")
    site.serve("o/server-3", "oprf")
    (site.folder / "ids.csv").write_text("id\n7\né\n")
    seven, accent = site.run("pseudonymize", "o/client", "ids.csv", "--column=id").split()[1:]

    client, ids = site.folder / "o/client", ["7", None, " e\u0301", "", "7"]
    for column in [ids, pd.Series(ids), pl.Series(ids), pa.array(ids), pd.Series(ids, dtype="category")]:
        assert veilsum.pseudonymize(client, column) == [seven, None, accent, "", seven]
    assert veilsum.pseudonymize(client, pd.Series([7]), quorum=[1, 3]) == [seven]
    with pytest.raises(veilsum.InputError, match="pseudonyms among them already"):
        veilsum.pseudonymize(client, ["8", seven])
    assert veilsum.pseudonymize(client, [seven], look_alike_ids=True) != [seven]
    with pytest.raises(veilsum.InputError, match="float"):
        veilsum.pseudonymize(client, [7.0])
    with pytest.raises(veilsum.RefusedError, match="out-of-material"):
        veilsum.pseudonymize(client, range(100), quorum=[1, 3])
