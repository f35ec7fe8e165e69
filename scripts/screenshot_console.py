"""Retakes docs/console.png from a deployment of examples/fleet.

It needs the package with its extra `console`, Playwright, Pillow and Chromium. The picture is in the fonts Inter and
JetBrains Mono if they are installed.
"""

import io
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import veilsum

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "veilsum"]
VIEW = "SELECT time::date AS day, SUM(kwh) AS kwh FROM readings WHERE time < '2026-03-16' GROUP BY day"
QUERY = """SELECT time::date AS day, tariff, round(AVG(kwh), 2) AS mean_kwh
FROM readings
WHERE time >= '2026-03-02' AND time < '2026-03-16' AND tariff IN ('flat', 'night')
GROUP BY ALL ORDER BY ALL"""


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def running(*command: str | Path) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def screenshot(address: str, password: str) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1440, "height": 860}, device_scale_factor=1.5)
        page.goto(f"http://{address}/")
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        page.locator(".tiles").wait_for()
        page.locator("#sql").fill(QUERY)
        page.get_by_role("button", name="Save query").click()
        page.get_by_label("Name").fill("Mean use on each tariff")
        page.keyboard.press("Enter")
        page.locator("#saved .entry").wait_for()
        page.locator("#epsilon").fill("2.5")
        page.locator("#run").click()
        page.get_by_role("button", name="Spend").click()
        page.locator(".plot .band").first.wait_for()
        # The picture then shows what a second query would cost.
        page.locator("#epsilon").fill("2")
        page.locator("#epsilon").blur()
        page.locator("#preview:not(.stale)", has_text="ε 2").wait_for()
        return page.screenshot()


def main() -> None:
    password = os.environ["VEILSUM_PASSWORD"] = secrets.token_hex(12)
    with ExitStack() as stack:
        trial, address = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "trial", free_address()
        servers = ["--leader", free_address(), "--helper", free_address()]
        subprocess.run([*COMMAND, "deploy", ROOT / "examples/fleet/task.toml", "--dir", trial, *servers], check=True)
        for role in ["helper", "leader"]:
            stack.enter_context(running(*COMMAND, "serve", trial / role))
        console = [sys.executable, "-m", "veilsum.console", "--listen", address, "--pg", "0"]
        stack.enter_context(running(*console, trial / "analyst"))
        veilsum.Device(trial / "devices", retry_for=60).upload(ROOT / "examples/fleet/readings.csv.gz")
        analyst = veilsum.Analyst(trial / "analyst")
        analyst.add_view("daily", VIEW, epsilon=1, from_time="2026-03-02")
        analyst.refresh_views()
        picture = Image.open(io.BytesIO(screenshot(address, password)))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(ROOT / "docs/console.png", optimize=True)


if __name__ == "__main__":
    main()
