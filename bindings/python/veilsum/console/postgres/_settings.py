"""A connection's settings. Any that would change what an answer means can only be set to the value that it has."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from importlib import metadata

from veilsum.console.postgres._problems import PAST_A_LIMIT, UNSUPPORTED, Problem

USER = "analyst"
DATABASE = "veilsum"

# The release whose catalogue this port imitates. Clients choose their queries by it.
SERVER_VERSION = "14.0"

_MAX_SETTINGS = 200
_MAX_LENGTH = 1000

# Each has its one value, and a pattern of the values that clients may set because they come to the same.
_FIXED = {
    "bytea_output": ("hex", "hex"),
    "client_encoding": ("UTF8", "'?(utf-?8|unicode|sql_ascii)'?"),
    "DateStyle": ("ISO, MDY", r"iso(, ?(mdy|dmy|ymd))?"),
    "default_table_access_method": ("heap", "heap"),
    "default_transaction_isolation": ("read committed", "read (un)?committed"),
    "default_transaction_read_only": ("on", ".*"),
    "in_hot_standby": ("off", "off"),
    "integer_datetimes": ("on", "on"),
    "IntervalStyle": ("postgres", "postgres"),
    "is_superuser": ("off", "off"),
    "lc_collate": ("C", "c"),
    "lc_ctype": ("C", "c"),
    "max_identifier_length": ("63", "63"),
    "max_index_keys": ("32", "32"),
    "role": ("none", f"none|{USER}"),
    "search_path": ('"$user", public', r'(.*, ?)?"?public"?(,.*)?'),
    "server_encoding": ("UTF8", "utf8"),
    "server_version": (SERVER_VERSION, SERVER_VERSION),
    "server_version_num": ("140000", "140000"),
    "session_authorization": (USER, USER),
    "standard_conforming_strings": ("on", "on|true"),
    "transaction_isolation": ("read committed", "read (un)?committed"),
    "transaction_read_only": ("on", ".*"),
}
_TIMEOUTS = ["idle_in_transaction_session_timeout", "idle_session_timeout", "lock_timeout", "statement_timeout"]
_FREE = {
    "application_name": "",
    "client_min_messages": "notice",
    "extra_float_digits": "1",
    "jit": "off",
    "row_security": "on",
    "synchronous_commit": "on",
    "work_mem": "4MB",
    **dict.fromkeys(_TIMEOUTS, "0"),
}
_SPELLINGS = {name.lower(): name for name in [*_FIXED, *_FREE, "TimeZone"]}
_UTC = {"utc", "etc/utc", "gmt", "etc/gmt", "z", "zulu", "0", "+00:00"}

REPORTED = (
    "application_name client_encoding DateStyle default_transaction_read_only in_hot_standby integer_datetimes "
    "IntervalStyle is_superuser server_encoding server_version session_authorization standard_conforming_strings "
    "TimeZone"
).split()


def version() -> str:
    try:
        return f"PostgreSQL {SERVER_VERSION} (veilsum {metadata.version('veilsum')})"
    except metadata.PackageNotFoundError:
        return f"PostgreSQL {SERVER_VERSION} (veilsum)"


class Settings:
    """`changed` outlasts a transaction that commits, and `local` does not."""

    def __init__(self, zone: str) -> None:
        self._zone = zone
        self._initial = {**{name: value for name, (value, _) in _FIXED.items()}, **_FREE, "TimeZone": zone}
        self.changed: dict[str, str] = {}
        self.local: dict[str, str] = {}

    def start(self, startup: Mapping[str, str]) -> list[str]:
        """Takes what a client asked for as it connected, and returns warnings for it."""
        # JDBC sends its machine's zone unasked, under this spelling, and is told the task's in reply.
        ignored = ("user", "database", "options", "TimeZone")
        asked = [(name, value) for name, value in startup.items() if name not in ignored and name[:5] != "_pq_."]
        warnings = [self.set(name, value) for name, value in [*asked, *_options(startup.get("options", ""))]]
        self._initial, self.changed = self.all(), {}
        return [warning for warning in warnings if warning]

    def all(self) -> dict[str, str]:
        return {**self._initial, **self.changed, **self.local}

    def get(self, name: str) -> tuple[str, str]:
        """Its usual spelling and its value."""
        name = _spelling(name)
        if (value := self.all().get(name)) is None:
            raise _unknown(name)
        return name, value

    def set(self, name: str, value: str | None, *, is_local: bool = False) -> str | None:
        """`None` is the initial value. It may return a warning."""
        name = _spelling(name)
        if name in _FREE or "." in name:
            value = self._initial.get(name, "") if value is None else value
            if len(name) + len(value) > _MAX_LENGTH or len(self.all() | {name: value}) > _MAX_SETTINGS:
                raise Problem(PAST_A_LIMIT, "a setting is too long, or there are too many", "set fewer or shorter ones")
            self.local.pop(name, None)
            (self.local if is_local else self.changed)[name] = value
            return f"{name} has no effect on this port" if name in _TIMEOUTS and value != "0" else None
        if name not in self._initial:
            raise _unknown(name)
        if value is None:
            return None
        if name == "TimeZone":
            if value.lower() != self._zone.lower() and not {value.lower(), self._zone.lower()} <= _UTC:
                cause = f"the time zone is the task's, {self._zone}, and cannot be set to {value}"
                raise Problem(UNSUPPORTED, cause, "leave the client's zone unset, and use AT TIME ZONE for another")
        elif not re.fullmatch(_FIXED[name][1], value[:_MAX_LENGTH], re.IGNORECASE):
            cause = f"{name} is {self._initial[name]} on this port, and cannot be set to {value}"
            raise Problem(UNSUPPORTED, cause, "leave it as it is")
        return None

    def wants(self, severity: str) -> bool:
        unwanted = {"warning": ["NOTICE"], "error": ["NOTICE", "WARNING"]}
        return severity not in unwanted.get(self.all()["client_min_messages"].lower(), [])


def _spelling(name: str) -> str:
    return _SPELLINGS.get(name.lower(), name.lower())


def _unknown(name: str) -> Problem:
    return Problem("42704", f'unrecognized configuration parameter "{name}"', "SHOW ALL lists those of this port")


def _options(options: str) -> list[tuple[str, str]]:
    """Those of `PGOPTIONS`, such as `-c name=value --name=value`."""
    try:
        words = [word for word in shlex.split(options) if word != "-c"]
    except ValueError:
        words = [options]
    pairs = [word.removeprefix("--").removeprefix("-c").partition("=") for word in words]
    return [(name.replace("-", "_"), value) for name, _, value in pairs]
