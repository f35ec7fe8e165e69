"""The examples, and the wheel away from the checkout."""

import shutil
import subprocess
import sys
import venv

from conftest import EXAMPLES, ROOT


def output(*command, folder):
    return subprocess.run(command, cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout


def test_the_london_example_draws_a_chart(tmp_path):
    printed = output(sys.executable, EXAMPLES / "python/london.py", "chart.png", folder=tmp_path)
    assert printed.count("Affluent") == 12 and (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_federated_example_learns_with_a_client_missing(tmp_path):
    last = output(sys.executable, EXAMPLES / "python/federated.py", folder=tmp_path).splitlines()[-1]
    assert "9 clients" in last and float(last.split()[-1]) > 0.9


def test_the_wheel_runs_the_main_job_in_a_fresh_environment(tmp_path):
    (wheel,) = (ROOT / "target/wheels").glob("*-abi3-*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    output(python, "-m", "pip", "install", "--quiet", "--no-compile", wheel, folder=tmp_path)
    for name in ["task.toml", "readings.csv", "homes.csv"]:
        shutil.copy(EXAMPLES / name, tmp_path)
    job = "veilsum.run('task.toml', 'readings.csv', 'SELECT SUM(kwh) FROM readings', 'homes.csv')"
    assert output(python, "-I", "-c", f"import veilsum; print({job}[0][0])", folder=tmp_path) == "2602.17\n"
    assert {"py.typed", "_native.pyi"} <= {path.name for path in tmp_path.glob("env/lib/*/site-packages/veilsum/*")}
    run = ["run", "task.toml", "readings.csv", "--streams", "homes.csv", "--format", "csv"]
    sql = "SELECT SUM(kwh) AS kwh FROM readings"
    assert output(tmp_path / "env/bin/veilsum", *run, "--sql", sql, folder=tmp_path) == "kwh\n2602.17\n"
    points = (
        "from importlib.metadata import distribution; print(*(p.group for p in distribution('veilsum').entry_points))"
    )
    assert {"sqlalchemy.dialects", "superset.db_engine_specs"} <= set(
        output(python, "-c", points, folder=tmp_path).split()
    )
    assert list(tmp_path.glob("env/lib/*/site-packages/veilsum/console/web/static/index.html"))
    sql = "WITH last AS (SELECT max(time) FROM readings WHERE time < now() + INTERVAL 9 YEAR) FROM last"
    job = f"veilsum.run('task.toml', 'readings.csv', {sql!r}, 'homes.csv')"
    assert output(python, "-I", "-c", f"import veilsum; print({job}[0][0])", folder=tmp_path).startswith("2026-03-")
