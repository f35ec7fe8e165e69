"""What the console's command enforces, whatever a page sends it."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import EXAMPLES
from consoles import PASSWORD, WEEK, Console, deployment, fleet, homes

TOTAL = f"SELECT SUM(kwh) AS kwh FROM readings WHERE {WEEK}"
DAYS = "SELECT time::date AS day, SUM(kwh) AS kwh FROM readings WHERE time < '2026-03-05' GROUP BY day"


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    with homes(tmp_path_factory.mktemp("exact")) as site:
        (site.folder / "prices.csv").write_text("tariff,price\nflat,0.25\nnight,0.5\n")
        with Console(site, "--table", f"prices={site.folder / 'prices.csv'}") as console:
            yield console.signed_in()


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    with fleet(tmp_path_factory.mktemp("noisy")) as site, Console(site) as console:
        yield console.signed_in()


def answer(console, sql, **terms):
    reply = console.call("run", sql=sql, **terms)
    return reply.get("answer") or console.call("confirm", ticket=reply["proposal"]["ticket"])


def test_nothing_of_the_task_is_served_without_a_token(exact):
    token = exact.call("sign-in", password=PASSWORD)["token"]
    assert exact.send("POST", "/api/task", "{}", {"Authorization": f"Bearer {token}"}).status == 200
    exact.send("POST", "/api/sign-out", "{}", {"Authorization": f"Bearer {token}"})
    for name in ["task", "examples", "run", "confirm", "csv", "saved", "views", "unknown"]:
        for wrong in ["", "Bearer ", f"Bearer {token}", f"Bearer {PASSWORD}"]:
            assert exact.send("POST", f"/api/{name}", "{}", {"Authorization": wrong}).status == 401
    page = exact.send("GET", "/")
    assert page.status == 200 and "homes" not in page.text and page.getheader("Set-Cookie") is None
    assert exact.send("GET", "/../routes.py").status == exact.send("GET", "/api/task").status == 404


def test_wrong_guesses_do_not_lock_the_analyst_out(exact):
    with ThreadPoolExecutor() as pool:
        guesses = [pool.submit(exact.call, "sign-in", 401, password=guess) for guess in ["", PASSWORD[:-1], "é"]]
        assert exact.call("sign-in", password=PASSWORD)["token"]
    assert {guess.result()["cause"] for guess in guesses} == {"the password is wrong"}


def test_other_hosts_and_origins_are_refused_even_with_a_token(exact):
    def status(**headers):
        return exact.send("POST", "/api/task", "{}", headers).status

    for host in [f"localhost:{exact.port}", "127.0.0.1:9", f"[::1]:{exact.port}"]:
        assert status(Host=host, Origin=f"http://{host}") == 200
    for host in [f"rebound.example:{exact.port}", "127.0.0.1.example", "localhost.example", ""]:
        assert status(Host=host, Origin=f"http://{host}") == 403
    for origin in ["null", f"http://127.0.0.1:{exact.port + 1}", f"http://localhost:{exact.port}"]:
        assert status(Origin=origin) == 403
    for response in [exact.send("GET", "/"), exact.send("OPTIONS", "/api/run", None, {"Origin": "null"})]:
        policy = response.getheader("Content-Security-Policy")
        assert "frame-ancestors 'none'" in policy and "script-src 'self';" in policy and "unsafe" not in policy
        assert not any(name.lower().startswith("access-control") for name, _ in response.getheaders())


def test_malformed_and_oversized_calls_are_refused(exact):
    for body in ["", "[]", "{", '{"sql": 1}', '{"sql": "\\ud800"}', "[" * 100_000, b"\xff"]:
        assert exact.send("POST", "/api/run", body).status == 400
    assert exact.send("POST", "/api/task", "{}", {"Content-Type": "text/plain"}).status == 400
    exact.call("sign-in", 413, password="x" * 5000)
    exact.call("run", 413, sql=" " * (4 << 20))
    exact.call("rows", 404, id="none", start=0, count=1)
    for sql in ["", ";", "EXPLAIN", "SELECT '\0", "SELECT 1; SELECT 2"]:
        assert exact.call("run", 400, sql=sql)["cause"] and exact.call("preview", 400, sql=sql)["cause"]


def test_sql_reads_the_named_tables_and_no_file(exact, tmp_path):
    sql = "SELECT tariff, SUM(kwh * price) > 0 FROM readings JOIN prices USING (tariff) GROUP BY 1 ORDER BY 1"
    assert exact.call("preview", sql=sql)["seals"] == exact.analyst.would_seal("SELECT COUNT(*) FROM readings")
    assert answer(exact, sql)["rows"] == [["flat", "true"], ["night", "true"]]
    secret, copy = tmp_path / "secret.csv", tmp_path / "copy.csv"
    secret.write_text("tariff,word\nflat,swordfish\n")
    for sql in [
        f"SELECT * FROM '{secret}'",
        f"SELECT * FROM read_text('{secret}')",
        f"SELECT word, SUM(kwh) FROM readings JOIN '{secret}' USING (tariff) GROUP BY 1",
        f"COPY prices TO '{copy}'",
    ]:
        for name in ["preview", "run"]:
            assert "swordfish" not in json.dumps(exact.call(name, 400, sql=sql))
    assert not copy.exists()


def test_cells_keep_their_digits_and_the_tasks_zone(exact):
    cells = {
        "9007199254740993": "9007199254740993",
        "0.00000000000000000010::DECIMAL(38, 20)": "0.00000000000000000010",
        "TIMESTAMPTZ '2026-07-01 00:00:00+00'": "2026-07-01T01:00:00+01:00",
        "'nan'::DOUBLE": "nan",
        "DATE '12026-01-01'": "12026-01-01",
        "[1, NULL]": "[1, null]",
        "''": "",
        "NULL": None,
    }
    outputs = ", ".join(f"{expression} AS c{place}" for place, expression in enumerate(cells))
    assert answer(exact, f"SELECT {outputs}")["rows"] == [list(cells.values())]


def test_csv_is_the_commands_and_no_label_is_a_formula(exact):
    labels = ["=1+1", " @x", "a;-b", "\tx", "＝1", 'say "a,b"', "plain"]
    outputs = ", ".join(f"'{label}' AS c{place}" for place, label in enumerate(labels))
    sql = f'SELECT {outputs}, time, -SUM(kwh) AS "=sum", NULL + 1 AS n FROM readings WHERE {WEEK} GROUP BY time'
    ours = exact.send("POST", "/api/csv", json.dumps({"id": answer(exact, sql)["id"]})).text
    theirs = exact.site.run("query", "d/analyst", "--format", "csv", "--sql", sql)
    header, first, *_ = rows = list(csv.reader(io.StringIO(ours)))
    assert rows == list(csv.reader(io.StringIO(theirs)))
    assert (header[-2], first[:3], first[-2][0]) == ("'=sum", ["'=1+1", "' @x", "a;'-b"], "-")


def test_saved_queries_are_files_that_the_folders_other_commands_leave_alone(exact):
    name, folder = "../<b>week</b>", exact.folder / "queries"
    exact.call("saved/put", name=name, sql="SELECT 1")
    exact.call("saved/put", 409, name=name, sql="SELECT 2")
    exact.call("saved/put", 400, name=" ", sql="SELECT 2")
    exact.call("saved/put", name=name, sql=TOTAL, replace=True)
    (file,) = folder.iterdir()
    stored = {"name": name, "sql": TOTAL, "epsilon": None, "request": None}
    assert json.loads(file.read_text()) == {"format": 1, **stored} and file.stat().st_mode & 0o077 == 0
    assert "kwh" in exact.site.run("query", "d/analyst", "--sql", TOTAL)
    exact.site.run("view", "list", "d/analyst")

    (folder / "later.json").write_text('{"format": 2, "name": "a", "sql": ""}')
    listing = exact.call("saved")
    assert listing["queries"] == [stored] and "later.json" in listing["problems"][0]
    assert exact.call("saved/delete", name=name)["queries"] == [] and (folder / "later.json").exists()


def test_only_a_ticket_spends_and_it_runs_what_was_shown_once(noisy):
    paid = noisy.paid_queries()
    assert not noisy.call("preview", sql=TOTAL, epsilon="0.5")["isFree"]
    assert noisy.call("run", sql=f"-- why\n/* not */ explain {TOTAL}", epsilon="0.5")["answer"]["count"] > 5
    for sql in [f"EXPLAIN ANALYZE {TOTAL}", f"ANALYZE {TOTAL}", f"EXPLAIN {TOTAL}; {TOTAL}", f"SELECT 1; {TOTAL}"]:
        noisy.send("POST", "/api/run", json.dumps({"sql": sql, "epsilon": "0.5"}))
    for epsilon in [None, "", "0", "-1", "nan", "much"]:
        assert "Epsilon" in noisy.call("run", 400, sql=TOTAL, epsilon=epsilon)["fix"]
    assert noisy.call("run", 400, sql=TOTAL, epsilon="99")["fix"] == "lower Epsilon"
    assert noisy.call("run", 400, sql=TOTAL, epsilon="0,5")["cause"] == "'0,5' is not a number"
    ticket = noisy.call("run", sql=TOTAL, epsilon="0.5")["proposal"]["ticket"]
    noisy.call("confirm", 409, ticket="guess")
    assert noisy.paid_queries() == paid

    first = noisy.call("confirm", ticket=ticket, sql=DAYS, epsilon="3")
    noisy.call("confirm", 409, ticket=ticket)
    purchases = noisy.analyst.budget(queries=True).to_pylist()
    assert len(purchases) == paid + 1 and (TOTAL, 0.5) in [(own["sql"], float(own["epsilon"])) for own in purchases]

    again = noisy.call("run", sql=TOTAL, epsilon="0.5")["proposal"]
    assert again["isRepeated"] and noisy.call("confirm", ticket=again["ticket"])["rows"] == first["rows"]
    assert noisy.paid_queries() == paid + 1
    fresh = noisy.call("run", sql=TOTAL, epsilon="0.5", fresh=True)["proposal"]
    assert not fresh["isFree"] and noisy.call("confirm", ticket=fresh["ticket"]) and noisy.paid_queries() == paid + 2


def test_a_ticket_is_void_once_its_price_has_changed(noisy):
    ticket = noisy.call("run", sql=TOTAL, epsilon="0.3")["proposal"]["ticket"]
    noisy.analyst.query(TOTAL, epsilon=0.2)
    paid = noisy.paid_queries()
    assert "has changed" in noisy.call("confirm", 409, ticket=ticket)["cause"] and noisy.paid_queries() == paid
    assert noisy.call("preview", sql=TOTAL, epsilon="4")["obstacle"]["item"] == "budget left"
    assert noisy.call("preview", sql=TOTAL.replace("-03-", "-05-"), epsilon="1")["hasNoReadings"]


def test_a_refresh_is_of_the_view_that_was_shown(noisy):
    noisy.analyst.add_view("swapped", DAYS, epsilon=0.1, from_time="2026-03-02")
    ticket = noisy.call("views/propose-refresh", name="swapped")["ticket"]
    noisy.analyst.drop_view("swapped")
    noisy.analyst.add_view("swapped", DAYS, epsilon=2, from_time="2026-03-02")
    noisy.call("confirm", 409, ticket=ticket)
    assert len(noisy.analyst.view("swapped")) == 0


def test_infinite_times_are_shown_by_name(exact):
    sql = "SELECT 'infinity'::date, '-infinity'::date, 'infinity'::timestamptz, '-infinity'::timestamp"
    assert answer(exact, sql)["rows"] == [["infinity", "-infinity"] * 2]


def assert_examples_run(console, **terms):
    examples = console.call("examples")["examples"]
    assert len(examples) >= 4
    for example in examples:
        assert answer(console, example["sql"], **terms)["count"] > 0, example
    return examples


def test_the_examples_run_in_each_mode_and_find_the_readings(exact, noisy):
    assert_examples_run(exact)
    for example in assert_examples_run(noisy, epsilon="0.1"):
        assert "time >= '2026-03-09' AND time < '2026-03-16'" in example["sql"]


def test_the_examples_run_under_consent_and_with_awkward_names(tmp_path):
    task = (EXAMPLES / "consent/task.toml").read_text().replace("attributes.tariff", "attributes.group")
    (tmp_path / "homes.csv").write_text((EXAMPLES / "consent/homes.csv").read_text().replace("tariff", "group"))
    with deployment(tmp_path, task, EXAMPLES / "readings.csv", tmp_path / "homes.csv") as site:
        with Console(site, "--request", "billing") as console:
            assert console.signed_in().call("task")["defaultRequest"] == "billing"
            assert "Request" in console.call("run", 400, sql=TOTAL)["fix"]
            assert '"group"' in assert_examples_run(console, request="billing")[0]["sql"]
