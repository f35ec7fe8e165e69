"""The console's command over real servers, and a client of its calls."""

import gzip
import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

from conftest import EXAMPLES, Site

import veilsum

PASSWORD = "correct horse"
HOMES = (EXAMPLES / "task.toml").read_text()
WEEK = "time >= '2026-03-02' AND time < '2026-03-09'"


def start(*arguments, password=PASSWORD):
    environment = {name: value for name, value in os.environ.items() if name != "VEILSUM_PASSWORD"}
    environment |= {} if password is None else {"VEILSUM_PASSWORD": password}
    command = [sys.executable, "-m", "veilsum.console", "--listen", "0", "--pg", "0", *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


class Console:
    """A running console of the analyst in `site`."""

    def __init__(self, site, *arguments, password=PASSWORD):
        self.site, self.folder, self.token = site, site.folder / "d/analyst", ""
        self.analyst = veilsum.Analyst(self.folder)
        self.process = start(self.folder, *arguments, password=password)
        self.printed = "".join(self.process.stdout.readline() for _ in range(3))
        assert self.printed, self.process.communicate()[1]
        self.port, self.pg_port = map(int, re.findall(r":(\d+)/", self.printed))
        self.url = f"http://127.0.0.1:{self.port}/"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def send(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        usual = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        try:
            connection.request(method, path, body, usual | (headers or {}))
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def call(self, name, /, status=200, **fields):
        response = self.send("POST", f"/api/{name}", json.dumps(fields))
        assert response.status == status, response.text
        return json.loads(response.text)

    def signed_in(self, password=PASSWORD):
        self.token = self.call("sign-in", password=password)["token"]
        return self

    def paid_queries(self):
        return len(self.analyst.budget(queries=True))


@contextmanager
def deployment(folder, task, readings, streams=None):
    site = Site(folder)
    try:
        site.deploy(task)
        site.serve("d/helper")
        site.serve("d/leader")
        veilsum.Device(folder / "d/devices").upload(readings, streams)
        yield site
    finally:
        site.close()


def homes(folder):
    """In exact mode."""
    return deployment(folder, HOMES, EXAMPLES / "readings.csv", EXAMPLES / "homes.csv")


def fleet(folder):
    """The first hundred homes of the example in dp mode."""
    lines = gzip.decompress((EXAMPLES / "fleet/readings.csv.gz").read_bytes()).splitlines(keepends=True)
    (folder / "fleet.csv").write_bytes(b"".join(lines[:101]))
    return deployment(folder, (EXAMPLES / "fleet/task.toml").read_text(), folder / "fleet.csv")
