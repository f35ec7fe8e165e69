"""Has Superset draw a time series from a deployment, and compares its numbers with those of `veilsum query`.

It installs Superset from PyPI and the wheel that `scripts/test_python.sh` builds in a temporary environment, and serves
the data of `examples/` on loopback. It needs Playwright and Chromium, and Python 3.10 to 3.12, as Superset does.
"""

import argparse
import csv
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from json import dumps
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
# Superset imports Rich and cachetools without asking for them, and does not start with a later Flask-Caching.
SUPERSET = ["apache-superset==6.1.0", "rich", "cachetools", "flask-caching==2.3.1"]
GRAINS = {"day": "P1D", "week": "P1W"}
START, END = "2026-02-16", "2026-03-16"

Series = dict[tuple[str, str], float]


class Site:
    """A folder, and the programs of an environment that run in it."""

    def __init__(self, folder: Path, environment: Path) -> None:
        self.folder, self.programs = folder, environment / "bin"
        own = {"SUPERSET_HOME": str(folder), "SUPERSET_SECRET_KEY": secrets.token_hex(), "PYTHONPATH": ""}
        self.variables = os.environ | own

    def run(self, program: str, *arguments: str | Path) -> str:
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(f"{program} {arguments[0]} failed:\n{done.stderr}")
        return done.stdout

    @contextmanager
    def serving(self, port: int, program: str, *arguments: str) -> Iterator[None]:
        log = self.folder / f"{port}.log"
        with log.open("w") as output:
            command = [str(self.programs / program), *arguments]
            server = subprocess.Popen(command, cwd=self.folder, env=self.variables, stdout=output, stderr=output)
        try:
            wait_until(lambda: server.poll() is not None or is_listening(port))
            if server.poll() is not None:
                raise SystemExit(f"{program} did not start:\n{log.read_text()}")
            yield
        finally:
            server.terminate()
            server.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("a server did not start in five minutes")
        time.sleep(0.2)


def deploy(site: Site, servers: ExitStack) -> None:
    ports = {"helper": free_port(), "leader": free_port()}
    addresses = [f"--{role}=127.0.0.1:{port}" for role, port in ports.items()]
    # Away from UTC, so that a chart in the wrong zone has its totals on the wrong days.
    (site.folder / "task.toml").write_text((EXAMPLES / "task.toml").read_text().replace("Europe/London", "Asia/Tokyo"))
    site.run("veilsum", "deploy", "task.toml", "--dir", "d", *addresses)
    for role, port in ports.items():
        servers.enter_context(site.serving(port, "veilsum", "serve", f"d/{role}"))
    site.run("veilsum", "upload", "d/devices", EXAMPLES / "readings.csv", "--streams", EXAMPLES / "homes.csv")


def start_superset(site: Site, servers: ExitStack, password: str) -> str:
    site.run("superset", "db", "upgrade")
    user = ["--username=admin", "--firstname=A", "--lastname=Nalyst", "--email=admin@example.org"]
    site.run("superset", "fab", "create-admin", *user, f"--password={password}")
    site.run("superset", "init")
    port = free_port()
    servers.enter_context(site.serving(port, "superset", "run", "--host=127.0.0.1", f"--port={port}", "--with-threads"))
    return f"http://127.0.0.1:{port}"


def log_in(page: Page, password: str) -> None:
    page.goto("/login/")
    page.fill("#username", "admin")
    page.fill("#password", password)
    page.press("#password", "Enter")
    page.wait_for_url("**/welcome/")


def post(page: Page, route: str, **body: object) -> dict[str, Any]:
    token = page.request.get("/api/v1/security/csrf_token/").json()["result"]
    response = page.request.post(f"/api/v1/{route}", data=body, headers={"X-CSRFToken": token})
    if not response.ok:
        raise SystemExit(f"Superset refused {route}: {response.text()}")
    return dict(response.json())


def draw(page: Page, dataset: int, unit: str) -> Series:
    """Saves a line chart and opens it. Returns the numbers that the browser was sent."""
    metric = {"expressionType": "SIMPLE", "aggregate": "SUM", "column": {"column_name": "kwh"}, "label": "kWh"}
    dates = {"expressionType": "SIMPLE", "clause": "WHERE", "subject": "time", "operator": "TEMPORAL_RANGE"}
    kind = "echarts_timeseries_line"
    settings = {
        "viz_type": kind,
        "x_axis": "time",
        "time_grain_sqla": GRAINS[unit],
        "metrics": [metric],
        "groupby": ["tariff"],
        "adhoc_filters": [dates | {"comparator": f"{START} : {END}"}],
    }
    source = {"datasource_id": dataset, "datasource_type": "table"}
    chart = post(page, "chart/", slice_name=f"kWh by {unit}", viz_type=kind, params=dumps(settings), **source)
    with page.expect_response("**/api/v1/chart/data*") as sent:
        page.goto(f"/explore/?slice_id={chart['id']}")
    if not sent.value.ok:
        raise SystemExit(f"Superset has no chart: {sent.value.text()}")
    page.wait_for_selector(".chart-container canvas")
    # The lines are drawn from left to right.
    page.wait_for_timeout(3000)
    series: Series = {}
    for row in sent.value.json()["result"][0]["data"]:
        day = datetime.fromtimestamp(row.pop("time") / 1000, timezone.utc).date().isoformat()
        series |= {(day, tariff): kwh for tariff, kwh in row.items() if kwh is not None}
    return series


def ask(site: Site, unit: str) -> Series:
    sql = f"""SELECT date_trunc('{unit}', time)::date AS day, tariff, SUM(kwh) AS kwh FROM readings
              WHERE time >= '{START}' AND time < '{END}' GROUP BY ALL"""
    rows = csv.DictReader(site.run("veilsum", "query", "d/analyst", "--sql", sql, "--format", "csv").splitlines())
    return {(row["day"], row["tariff"]): float(row["kwh"]) for row in rows}


def check(site: Site, page: Page, screenshots: Path) -> None:
    url = f"veilsum:///{site.folder / 'd/analyst'}"
    post(page, "database/test_connection/", sqlalchemy_uri=url)
    database = post(page, "database/", database_name="homes", sqlalchemy_uri=url)["id"]
    dataset = post(page, "dataset/", database=database, schema="main", table_name="readings")["id"]
    for unit in GRAINS:
        drawn, asked = draw(page, dataset, unit), ask(site, unit)
        page.screenshot(path=screenshots / f"superset-{unit}.png")
        if not drawn or drawn != asked:
            raise SystemExit(f"by {unit}, Superset drew {drawn}, but the command gives {asked}")
        print(f"by {unit}: Superset drew the command's {len(drawn)} totals")
    sql = (
        "SELECT time::date AS day, SUM(SUM(kwh)) OVER (ORDER BY time) AS kwh FROM readings GROUP BY time ORDER BY time"
    )
    last = post(page, "sqllab/execute/", database_id=database, schema="main", sql=sql, queryLimit=100)["data"][-1]
    if abs(last["kwh"] - sum(asked.values())) > 1e-6:
        raise SystemExit(f"SQL Lab's running total ends with {last}, but the weeks add up to {sum(asked.values())}")
    print(f"SQL Lab's running total ends with {last['kwh']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="such as target/wheels/veilsum-*.whl")
    parser.add_argument("--screenshots", type=Path, default=ROOT / "target", help="a folder for the two charts")
    parser.add_argument("--environment", type=Path, help="a virtual environment to keep, for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers, sync_playwright() as playwright:
        environment = (arguments.environment or Path(folder, "environment")).resolve()
        venv.create(environment, symlinks=True, with_pip=True)
        site, password, wheel = Site(Path(folder), environment), secrets.token_hex(), arguments.wheel.resolve()
        site.run("pip", "install", "--no-compile", *SUPERSET, wheel)
        # A wheel that was built again has the same version as the one in a kept environment.
        site.run("pip", "install", "--no-deps", "--force-reinstall", wheel)
        deploy(site, servers)
        address = start_superset(site, servers, password)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=address, viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        log_in(page, password)
        check(site, page, arguments.screenshots)


if __name__ == "__main__":
    main()
