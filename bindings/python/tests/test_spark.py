"""Servers whose archives are evaluated by real Spark executors."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import psutil
import pytest
from conftest import Site, wait_until
from pyspark import SparkConf, SparkContext

import veilsum
import veilsum.spark

TASK = """
name = "fleet"
step = "1d"
columns = { stream = "id", time = "day" }
attributes.region.range = [0, 15]
measures = { kwh = { decimals = 2, range = [0, 99] }, steps.range = [0, 9] }
privacy = { mode = "exact", min_streams = 10 }
"""
# Spans end on 29 January and on 6 February, so only the rounds before the first date are old enough.
IN_MEMORY_FROM = "2024-01-29"
AFTER = (pd.Timestamp.now() - pd.Timestamp("2024-02-02")).days
ARCHIVE = f'\n[archive]\npath = "archive"\nafter = "{AFTER}d"\nrounds_per_file = 8\nstreams_per_file = 50\n'
SECRET = "shared-with-the-cluster"
SPARK = f"""executor = "spark"
python = '{sys.executable}'
[archive.spark]
"spark.master" = "local-cluster[2,1,1024]"
"spark.driver.host" = "127.0.0.1"
"spark.authenticate" = "true"
"spark.authenticate.secret" = "{SECRET}"
"""
SELECT = (
    "SELECT region, SUM(kwh), AVG(steps), COUNT(*), COUNT(DISTINCT stream) FROM readings WHERE {} GROUP BY 1 ORDER BY 1"
)
ARCHIVED = SELECT.format("time >= '2024-01-03' AND time < '2024-01-25'")
QUERIES = [
    ARCHIVED,
    SELECT.format("time >= '2024-01-20' AND time < '2024-02-10'"),
    "SELECT date_trunc('week', time), SUM(kwh) FROM readings WHERE time < '2024-02-01' AND region < 5 GROUP BY 1",
]


class Fleet(Site):
    def configure(self, role, settings):
        if f"d/{role}" in self.servers:
            self.orphans = self.kill(f"d/{role}")
        path = self.folder / "d" / role / "settings.toml"
        # With rollups, no query would reach an executor.
        own = path.read_text().split("\n[archive]")[0].replace("rollup_mib = 256", "rollup_mib = 0")
        path.write_text(own + settings)
        self.serve(f"d/{role}")

    def archive(self, role, settings):
        self.configure(role, settings)
        wait_until(lambda: IN_MEMORY_FROM in str(self.status(f"d/{role}")["archived"]))

    def check(self, sql):
        assert self.analyst.query(sql) == veilsum.run(TASK, self.rows, sql)

    def executors(self):
        children = self.servers["d/leader"].children(recursive=True)
        return [child for child in children if "CoarseGrainedExecutorBackend" in command_of(child)]

    def file(self):
        return sorted(self.folder.glob("d/leader/archive/rounds/*/*/measure=0/shard-00003-*"))[1]


def command_of(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """The leader has most of January in its archive, and the helper has no archive."""
    fleet, rng = Fleet(tmp_path_factory.mktemp("spark")), np.random.default_rng(1)
    streams = pd.DataFrame({"id": range(300), "region": rng.geometric(0.2, 300) % 16})
    rows = streams.merge(pd.DataFrame({"day": pd.date_range("2024-01-01", periods=45)}), how="cross")
    rows["kwh"], rows["steps"] = rng.integers(0, 9900, len(rows)) / 100, rng.choice([0, 9, np.nan], len(rows))
    fleet.rows = rows.sample(frac=0.9, random_state=rng)
    try:
        fleet.deploy(TASK)
        fleet.configure("helper", "")
        fleet.configure("leader", "")
        fleet.analyst = veilsum.Analyst(fleet.folder / "d/analyst", retry_for=0)
        veilsum.Device(fleet.folder / "d/devices").upload(fleet.rows)
        fleet.archive("leader", ARCHIVE + SPARK)
        yield fleet
    finally:
        fleet.close()


def test_spark_beside_an_embedded_server_gives_the_embedded_answers(fleet):
    for sql in QUERIES:
        fleet.check(sql)
    assert fleet.executors() and 1 < fleet.analyst.query(ARCHIVED).num_rows < fleet.rows["region"].nunique()
    assert fleet.run("query", "d/analyst", "--sql", ARCHIVED, "--format=csv").count("\n") > 2


def test_sparks_secret_is_in_no_command_line_or_log(fleet):
    fleet.check(ARCHIVED)
    commands = [command_of(child) for child in fleet.servers["d/leader"].children(recursive=True)]
    assert any("spark.authenticate=true" in command for command in commands)
    assert not any(SECRET in text for text in [*commands, (fleet.folder / "log").read_text()])


def test_the_driver_takes_in_few_partial_shares_however_many_cores_there_are(monkeypatch):
    # Real partial shares of this size would need a query with a great many groups.
    size = 1 << 20

    def as_share(number):
        return number.to_bytes(size, "little")

    kernel = SimpleNamespace(
        evaluate_parts=lambda order, parts: as_share(sum(part[0] for part in parts)),
        add_partials=lambda *shares: as_share(sum(int.from_bytes(share, "little") for share in shares)),
    )
    monkeypatch.setattr(veilsum.spark, "_native", kernel)
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    properties = {"spark.default.parallelism": "64", "spark.driver.maxResultSize": "3m", "spark.ui.enabled": "false"}
    with SparkContext("local[2]", "test", conf=SparkConf().setAll(list(properties.items()))) as context:
        total = veilsum.spark.evaluate(context, b"", [bytes([number]) for number in range(100)])
    assert int.from_bytes(total, "little") == sum(range(100))


def test_other_programs_read_the_archive(fleet):
    runs = f"read_parquet('{fleet.folder}/d/leader/archive/rounds/*/*/*/*.parquet', hive_partitioning = true)"
    sql = f"SELECT SUM(octet_length(ciphertexts)) // 8 FROM {runs} WHERE measure = 0"
    assert duckdb.sql(sql).fetchall() == [((fleet.rows["day"] < IN_MEMORY_FROM).sum(),)]


def test_an_executor_that_is_killed_in_mid_job_changes_nothing(fleet):
    # A task blocks on a pipe in the file's place, which shows that it is under way.
    path = fleet.file()
    path.rename(kept := fleet.folder / "kept")
    os.mkfifo(path)

    def reads_it(process):
        with suppress(OSError):
            return any(file.readlink() == path for file in Path(f"/proc/{process.pid}/fd").iterdir())

    with ThreadPoolExecutor(1) as thread:
        checked = thread.submit(fleet.check, ARCHIVED)
        with open(path, "wb"):
            victim = wait_until(
                lambda: [one for one in fleet.executors() if any(map(reads_it, one.children(recursive=True)))]
            )[0]
            processes = [victim, *victim.children(recursive=True)]
            kept.replace(path)
            assert not checked.done()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        checked.result()
    assert victim not in fleet.executors()


def test_a_missing_or_changed_file_is_an_error(fleet):
    path = fleet.file()
    whole = path.read_bytes()
    for damage, cause in [
        (path.unlink, "is missing"),
        (lambda: path.write_bytes(whole[:99] + whole[100:]), "has changed"),
    ]:
        damage()
        with pytest.raises(veilsum.UnavailableError, match=f"the leader has a fault: .*{cause}") as raised:
            fleet.analyst.query(ARCHIVED)
        assert path.name not in str(raised.value)
        assert path.name in fleet.status("d/leader")["archive_fault"]
    path.write_bytes(whole)
    fleet.check(ARCHIVED)
    assert fleet.status("d/leader")["archive_fault"] is None


def test_the_archive_outlasts_kill_9_and_either_server_can_use_either_executor(fleet):
    fleet.configure("leader", ARCHIVE)
    wait_until(lambda: not any(command_of(process) for process in fleet.orphans))
    fleet.archive("helper", ARCHIVE + SPARK)
    for sql in QUERIES:
        fleet.check(sql)


def test_spark_follows_revisions_and_an_erasure_in_archived_rounds(fleet):
    fleet.archive("helper", ARCHIVE + SPARK)
    fleet.check(ARCHIVED)
    device, rows = veilsum.Device(fleet.folder / "d/devices"), fleet.rows.copy()
    revised = (rows["id"] % 7 == 1) & (rows["day"] == "2024-01-10")
    rows.loc[revised, "kwh"] = 99
    assert device.upload(rows[revised], revise=True).held == revised.sum()
    device.erase("3")
    fleet.check(ARCHIVED)

    for role in ["helper", "leader"]:
        veilsum.admit(fleet.folder / "d" / role)
    fleet.rows = rows[rows["id"] != 3]

    def files_have_both_changes():
        files = f"{fleet.folder}/d/helper/archive/rounds/*/*/*/*.parquet"
        sql = f"SELECT max(generation), bool_or('-erased' IN filename) FROM '{files}'"
        # The server is writing and removing files meanwhile.
        with suppress(duckdb.Error):
            return duckdb.sql(sql).fetchall() == [(1, True)]

    wait_until(files_have_both_changes)
    for sql in QUERIES:
        fleet.check(sql)


def test_a_driver_that_fails_is_an_error_and_is_logged(fleet):
    fleet.configure("helper", ARCHIVE + SPARK.replace("local-cluster[2,1,1024]", "nonsense"))
    with pytest.raises(veilsum.UnavailableError, match="the helper has a fault: .* executor ended"):
        fleet.analyst.query(ARCHIVED)
    wait_until(lambda: "Master must" in (fleet.folder / "log").read_text())
