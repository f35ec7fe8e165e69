"""The PostgreSQL port message by message, and with clients that misbehave."""

import contextlib
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from postgres_site import PASSWORD, libpq, serving

from veilsum.console.postgres import Port, _port

STARTUP = b"\0\3\0\0user\0analyst\0database\0veilsum\0\0"
SYNC = (b"S", b"")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("postgres")) as served:
        yield served


class Wire:
    def __init__(self, stream):
        self.stream = stream
        stream.settimeout(120)

    def send(self, *messages):
        self.stream.sendall(b"".join(kind + struct.pack("!i", len(body) + 4) + body for kind, body in messages))

    def read(self, count):
        data = b""
        with contextlib.suppress(ConnectionResetError):
            while len(data) < count and (more := self.stream.recv(count - len(data))):
                data += more
        return data

    def exchange(self, *messages, until="Z"):
        """The kinds of the replies, without notices. Their bodies are kept."""
        if messages:
            self.send(*messages)
        kinds, self.bodies = "", []
        while not kinds.endswith(until) and (head := self.read(5)):
            body = self.read(struct.unpack("!i", head[1:])[0] - 4)
            if head[:1] != b"N":
                kinds += chr(head[0])
                self.bodies.append(body)
        return kinds


@pytest.fixture
def wire(served):
    """libpq logs in, and then the test speaks."""
    with contextlib.closing(served.connect()) as connection:
        with socket.socket(fileno=socket.dup(connection.fileno())) as stream:
            yield Wire(stream)


@pytest.fixture
def stranger(served):
    with socket.create_connection(served.port.address) as stream:
        yield Wire(stream)


def query(sql):
    return b"Q", sql + b"\0"


def parse(sql, name=b"", oids=()):
    return b"P", name + b"\0" + sql + b"\0" + struct.pack(f"!h{len(oids)}I", len(oids), *oids)


def bind(*values, statement=b"", portal=b"", form=0):
    cells = b"".join(struct.pack("!i", len(value)) + value for value in values)
    return b"B", portal + b"\0" + statement + b"\0" + struct.pack("!hhh", 1, form, len(values)) + cells + b"\0\0"


def execute(portal=b"", rows=0):
    return b"E", portal + b"\0" + struct.pack("!i", rows)


def test_a_simple_query_runs_its_statements_until_one_fails(wire):
    assert wire.exchange(query(b"SELECT 1; ; SET jit = off; SELECT ';' -- ;")) == "TDCCTDCZ"
    assert wire.exchange(query(b"SELECT 1; DROP TABLE daily; SELECT 2")) == "TDCEZ"
    assert [wire.exchange(query(empty)) for empty in [b"", b";", b"-- ping"]] == ["IZ"] * 3
    assert wire.exchange(parse(b""), bind(), (b"D", b"P\0"), execute(), SYNC) == "12nIZ"
    assert wire.exchange(query(b"SELECT '\xe9'")) == "EZ" and b"22021" in wire.bodies[0]


def test_a_portal_is_fetched_in_parts_until_its_transaction_ends(wire):
    assert wire.exchange(query(b"BEGIN")) == "CZ" and wire.bodies[-1] == b"T"
    assert wire.exchange(parse(b"FROM daily"), bind(portal=b"p"), execute(b"p", 5), SYNC) == "12DDDDDsZ"
    assert wire.exchange(execute(b"p", 6), (b"H", b""), until="s") == "DDDDDDs"
    assert wire.exchange(execute(b"p", 6), SYNC) == "DDCZ" and wire.bodies[2] == b"SELECT 2\0"
    assert wire.exchange(parse(b"COMMIT"), bind(), (b"D", b"P\0"), execute(), execute(b"p"), SYNC) == "12nCEZ"


def test_after_an_error_messages_are_skipped_until_sync(wire):
    assert (
        wire.exchange(parse(b"SELECT $1", oids=[20]), bind(b"abc", form=1), execute(), query(b"SELECT 1"), SYNC)
        == "1EZ"
    )
    assert b"22P03" in wire.bodies[1]
    assert wire.exchange(bind(), SYNC) == "EZ" and b"08P01" in wire.bodies[0]
    assert wire.exchange(parse(b"SELECT 1; SELECT 2"), SYNC) == "EZ"
    assert wire.exchange(parse(b"SELECT 1", b"a"), parse(b"SELECT 2", b"a"), SYNC) == "1EZ"
    assert wire.exchange((b"C", b"Sa\0"), bind(statement=b"a"), SYNC) == "3EZ"


def test_describing_infers_parameters_and_gives_the_types_of_the_rows_without_asking(served, monkeypatch):
    sql = b"""SELECT date_trunc($1, time), tariff, SUM(kwh) * $2, AVG(kwh), COUNT(*) FROM readings r
        WHERE r.time BETWEEN $3 AND $4 AND occupants IN ($5) AND tariff = ANY($6) AND time::date <> $7
        GROUP BY 1, 2 HAVING SUM(kwh) > $8 LIMIT $9"""
    values = [b"month", b"2", b"2026-02-01", b"2026-03-10 00:00+01", b"2", b"{flat}", b"2026-02-20", b"0.5", b"1"]
    with served.connect() as connection:
        with monkeypatch.context() as patched:
            patched.delattr(type(served.session), "query")
            libpq(connection, "prepare", b"q", sql)
            described = libpq(connection, "describe_prepared", b"q")
        assert [described.param_type(it) for it in range(9)] == [25, 1700, 1184, 1184, 20, 1009, 1082, 1700, 20]
        rows = libpq(connection, "query_prepared", b"q", values)
        assert rows.ntuples == 1
        assert [rows.ftype(it) for it in range(5)] == [described.ftype(it) for it in range(5)]


def test_rows_keep_the_types_that_were_described_or_are_refused(wire):
    assert (
        wire.exchange(parse(b"SELECT $1", b"n", [1700]), (b"D", b"Sn\0"), bind(b"1", statement=b"n"), SYNC) == "1tT2Z"
    )
    told = struct.unpack("!I", wire.bodies[2][-12:-8])[0]
    assert told == 1700
    for value in [b"1.5", b"7"]:
        assert wire.exchange(bind(value, statement=b"n"), execute(), SYNC) == "2DCZ" and wire.bodies[1][6:] == value
    assert wire.exchange(bind(b"NaN", statement=b"n"), execute(), SYNC) == "2EZ" and b"0A000" in wire.bodies[1]


def test_a_connection_holds_only_so_much(wire):
    assert wire.exchange(parse(b"SELECT 1"), *[bind(portal=b"%d" % it) for it in range(40)], SYNC) == f"1{'2' * 32}EZ"
    long = b"SELECT '" + b"a" * 3_000_000 + b"'"
    assert [wire.exchange(parse(long, b"%d" % it), SYNC) for it in range(6)] == ["1Z"] * 5 + ["EZ"]
    wire.stream.sendall(b"Q" + struct.pack("!i", 1 << 29) + b"a" * ((4 << 20) - 5))
    assert wire.exchange() == "E" and b"longer than 4 MB" in wire.bodies[0]


def test_encryption_is_declined_and_only_scram_is_offered(stranger):
    for request in [80877104, 80877103]:
        stranger.send((b"", struct.pack("!i", request)))
        assert stranger.read(1) == b"N"
    assert stranger.exchange((b"", STARTUP), until="R") == "R"
    assert stranger.bodies == [b"\0\0\0\x0aSCRAM-SHA-256\0\0"]
    assert stranger.exchange(query(b"SELECT 1")) == ""


def test_a_long_message_before_the_login_is_not_waited_for(stranger):
    assert stranger.exchange((b"", STARTUP), until="R") == "R"
    stranger.stream.sendall(b"Q" + struct.pack("!i", 1 << 29) + b"a" * 30_000)
    stranger.stream.settimeout(20)
    assert stranger.exchange() in ("E", "")


def test_a_request_to_cancel_does_no_harm(served):
    with served.connect() as connection:
        connection.cancel_safe()
        assert connection.execute("SELECT 1").fetchall() == [(1,)]


def test_silent_and_idle_clients_keep_nobody_out(served, monkeypatch):
    monkeypatch.setattr(_port, "MAX_CLIENTS", 3)
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(served.port.address)) for _ in range(140)]
        idle = [stack.enter_context(contextlib.closing(served.connect())) for _ in range(5)]
        assert idle[-1].execute("SELECT 1").fetchall() == [(1,)]
        assert Wire(silent[0]).read(1) == b""
        with pytest.raises(psycopg.OperationalError):
            idle[0].execute("SELECT 1")


def test_a_slow_query_blocks_neither_other_clients_nor_closing(served, monkeypatch):
    started, finish, ask = threading.Event(), threading.Event(), served.session.query

    def slowly(sql, terms):
        if "slow" in sql:
            started.set()
            finish.wait()
        return ask(sql, terms)

    def run(sql):
        with served.connect(port=port.address[1]) as connection:
            return connection.execute(sql).fetchone()[0]

    monkeypatch.setattr(served.session, "query", slowly)
    with ThreadPoolExecutor(13) as pool, contextlib.ExitStack() as stack:
        stack.callback(finish.set)
        with Port(served.session, ("127.0.0.1", 0), PASSWORD) as port:
            slow = pool.submit(run, "SELECT 'slow'")
            assert started.wait(120)
            others = ["SELECT COUNT(DISTINCT stream) FROM readings", "SELECT count(*) - 1 FROM daily"] * 5
            assert list(pool.map(run, [*others, *["SELECT 11 + count(*) FROM pg_database"] * 2])) == [12] * 12
            with pytest.raises(OSError):
                Port(served.session, port.address, PASSWORD)
        assert isinstance(slow.exception(), psycopg.OperationalError)
        Port(served.session, port.address, PASSWORD).close()


def test_python_exits_with_a_port_and_a_client_still_open(served):
    program = """
import sys, psycopg
from veilsum._session import Session
from veilsum.console.postgres import Port
port = Port(Session.deployed(sys.argv[1]), ("127.0.0.1", 0), "p")
connection = psycopg.connect(host="127.0.0.1", port=port.address[1], user="analyst", password="p", dbname="veilsum")
print(connection.execute("SELECT datname FROM pg_database").fetchone()[0])
"""
    command = [sys.executable, "-c", program, served.site.folder / "d/analyst"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "veilsum\n", "")
