"""What each kind of statement does on one connection: transactions, settings, and refusals to write."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from veilsum._answers import notes_of
from veilsum.console.postgres._problems import PAST_A_LIMIT, SYNTAX_ERROR, UNSUPPORTED, Problem
from veilsum.console.postgres._queries import Queries
from veilsum.console.postgres._settings import Settings
from veilsum.console.postgres._syntax import Node, at, levels, printed, split

_MAX_SAVEPOINTS = 1000
_MAX_NAME_LENGTH = 63

_WRITES = set(
    "alter analyze attach call checkpoint cluster comment copy create delete detach do drop export force grant import "
    "insert install load lock merge pragma reassign refresh reindex revoke security truncate update use vacuum".split()
)
_UNSUPPORTED = {
    **dict.fromkeys(["declare", "fetch", "move"], "run the query itself, without a named cursor"),
    **dict.fromkeys(["prepare", "execute"], "use your driver's prepared statements"),
    **dict.fromkeys(["listen", "notify"], "run the query again to see new rows"),
}
_ENDS = {"commit", "end", "rollback", "abort"}
_COMMANDS = _ENDS | set("begin start savepoint release set reset discard deallocate close unlisten".split())

# Settings that SET and SHOW spell as several words.
_PHRASES = {
    ("time", "zone"): "timezone",
    ("transaction", "isolation", "level"): "transaction_isolation",
    ("session", "authorization"): "session_authorization",
    ("authorization",): "session_authorization",
    ("names",): "client_encoding",
    ("schema",): "search_path",
}


@dataclass(frozen=True)
class Outcome:
    """A `SELECT` tag lacks its count of rows, which depends on how they are fetched."""

    tag: str
    rows: pa.Table | None = None


@dataclass(frozen=True)
class Hooks:
    """What a statement does to its client's conversation. `deallocate(None)` drops every prepared statement."""

    tell: Callable[[str, str], None]
    deallocate: Callable[[str | None], None]
    close_portal: Callable[[str | None], None]


@dataclass(frozen=True)
class _Savepoint:
    """The start of the transaction has no name."""

    name: str | None
    changed: dict[str, str]
    local: dict[str, str]


class Connection:
    """Nothing is ever written, so a transaction is only a status, and settings to go back to."""

    def __init__(self, queries: Queries, hooks: Hooks) -> None:
        self._queries, self._hooks = queries, hooks
        self.settings = Settings(queries.zone)
        self._savepoints: list[_Savepoint] = []
        self._has_failed = False

    @property
    def status(self) -> str:
        return "I" if not self._savepoints else "E" if self._has_failed else "T"

    def fail(self) -> None:
        self._has_failed = bool(self._savepoints)

    def columns(self, statement: list[Node]) -> pa.Schema | None:
        """Those that `run` would give, if it gives rows."""
        verb = self._checked_verb(statement)
        if verb in _COMMANDS:
            return None
        return self._show(statement[1:]).schema if verb == "show" else self._queries.columns(statement, self.settings)

    def run(self, statement: list[Node]) -> Outcome:
        verb = self._checked_verb(statement)
        if verb in _COMMANDS:
            return Outcome(self._command(verb, statement[1:]))
        if verb == "show":
            return Outcome("SHOW", self._show(statement[1:]))
        rows = self._queries.rows(statement, self.settings)
        for note in notes_of(rows):
            self._hooks.tell("NOTICE", note)
        return Outcome("SELECT", rows)

    def _checked_verb(self, statement: list[Node]) -> str:
        verb = statement[0].key
        if self._has_failed and verb not in _ENDS:
            cause = "current transaction is aborted, commands ignored until end of transaction block"
            raise Problem("25P02", cause, "run ROLLBACK")
        if verb in _WRITES or (verb not in _COMMANDS and _hides_a_write(statement)):
            cause = f"this port only reads, so it cannot run {verb.upper() if verb in _WRITES else 'a write'}"
            raise Problem("25006", cause, "use SELECT; tables are named when the console starts")
        if verb in _UNSUPPORTED:
            raise Problem(UNSUPPORTED, f"this port has no {verb.upper()}", _UNSUPPORTED[verb])
        return "select" if verb == "show" and at(statement, 1).key == "tables" else verb

    def _command(self, verb: str, rest: list[Node]) -> str:
        keys, last = [node.key for node in rest], at(rest, len(rest) - 1)
        target = None if last.key == "all" else last.identifier or ""
        match verb:
            case "begin" | "start":
                self._begin(keys)
                return "BEGIN" if verb == "begin" else "START TRANSACTION"
            case "rollback" if "to" in keys:
                place = self._savepoint(target)
                self._restore(self._savepoints[place])
                del self._savepoints[place + 1 :]
            case "commit" | "end" | "rollback" | "abort":
                return self._end(keys, commits=verb in ("commit", "end") and not self._has_failed)
            case "savepoint":
                self._need_transaction()
                self._save(_name(target))
            case "release":
                del self._savepoints[self._savepoint(target) :]
            case "set":
                self._set(rest)
            case "reset" if target is None:
                self.settings.changed, self.settings.local = {}, {}
            case "reset":
                self.settings.set(_setting(rest)[0], None)
            case "discard" if target is None:
                if self._savepoints:
                    raise Problem("25001", "DISCARD ALL cannot run inside a transaction block", "run COMMIT first")
                self.settings.changed = {}
                self._hooks.deallocate(None)
                self._hooks.close_portal(None)
                return "DISCARD ALL"
            case "deallocate":
                self._hooks.deallocate(target)
                return "DEALLOCATE ALL" if target is None else "DEALLOCATE"
            case "close":
                self._hooks.close_portal(target)
                return "CLOSE CURSOR ALL" if target is None else "CLOSE CURSOR"
        return verb.upper()

    def _begin(self, modes: list[str]) -> None:
        _check_modes(modes)
        if self._savepoints:
            self._hooks.tell("WARNING", "there is already a transaction in progress")
        else:
            self._save(None)

    def _end(self, keys: list[str], *, commits: bool) -> str:
        if not re.fullmatch(r"(work|transaction)? ?(and (no )?chain)?", " ".join(keys)):
            raise Problem(SYNTAX_ERROR, "this is no way to end a transaction", "run COMMIT or ROLLBACK")
        if not self._savepoints:
            self._hooks.tell("WARNING", "there is no transaction in progress")
        elif not commits:
            self._restore(self._savepoints[0])
        self._savepoints, self.settings.local = [], {}
        self._hooks.close_portal(None)
        if keys[-2:] == ["and", "chain"]:
            self._save(None)
        return "COMMIT" if commits else "ROLLBACK"

    def _save(self, name: str | None) -> None:
        if len(self._savepoints) > _MAX_SAVEPOINTS:
            raise Problem(PAST_A_LIMIT, f"a transaction has {_MAX_SAVEPOINTS} savepoints", "release some")
        self._savepoints.append(_Savepoint(name, dict(self.settings.changed), dict(self.settings.local)))

    def _restore(self, savepoint: _Savepoint) -> None:
        self.settings.changed, self.settings.local = dict(savepoint.changed), dict(savepoint.local)
        self._has_failed = False

    def _savepoint(self, name: str | None) -> int:
        """The place of the latest with this name."""
        self._need_transaction()
        places = [place for place, savepoint in enumerate(self._savepoints) if savepoint.name == _name(name)]
        if not places:
            raise Problem("3B001", f'savepoint "{name}" does not exist', "name one that SAVEPOINT has made")
        return places[-1]

    def _need_transaction(self) -> None:
        if not self._savepoints:
            raise Problem("25P01", "savepoints can only be used in transaction blocks", "run BEGIN first")

    def _set(self, rest: list[Node]) -> None:
        is_local = at(rest, 0).key == "local"
        rest = rest[1:] if at(rest, 0).key in ("local", "session") else rest
        if at(rest, 0).key in ("transaction", "characteristics"):
            _check_modes([node.key for node in rest if node.key not in ("characteristics", "as")])
            return
        name, rest = _setting(rest)
        rest = rest[1:] if at(rest, 0).key in ("to", "=") else rest
        if not rest:
            raise Problem(SYNTAX_ERROR, f"SET gives {name} no value", f"write SET {name} = 'value'")
        is_default = len(rest) == 1 and rest[0].key in ("default", "local")
        value = None if is_default else ", ".join(map(_value, split(rest)))
        if is_local and not self._savepoints:
            Settings(self._queries.zone).set(name, value)
            self._hooks.tell("WARNING", "SET LOCAL can only be used in transaction blocks")
        elif warning := self.settings.set(name, value, is_local=is_local):
            self._hooks.tell("WARNING", warning)

    def _show(self, rest: list[Node]) -> pa.Table:
        if at(rest, 0).key == "all":
            names, values = zip(*sorted(self.settings.all().items()), strict=True)
            return pa.table({"name": list(names), "setting": list(values), "description": [""] * len(names)})
        name, value = self.settings.get(_setting(rest)[0])
        return pa.table({name: [value]})


def _hides_a_write(statement: list[Node]) -> bool:
    """As in `WITH ... DELETE FROM`, and in `SELECT ... INTO`."""
    for nodes in levels(statement):
        for place, node in enumerate(nodes):
            if node.key in ("into", "delete", "update") and at(nodes, place - 1).key not in ("as", "."):
                follower = {"delete": at(nodes, place + 1).key == "from", "update": at(nodes, place + 2).key == "set"}
                if follower.get(node.key, statement[0].key != "unpivot" and nodes[0].key in ("select", "with")):
                    return True
    return False


def _check_modes(keys: list[str]) -> None:
    if "serializable" in keys or "repeatable" in keys:
        cause = "each statement sees the readings of its own moment, so a transaction cannot have one snapshot"
        raise Problem(UNSUPPORTED, cause, "use READ COMMITTED")
    known = "work transaction isolation level read committed uncommitted only write not deferrable ,".split()
    if not set(keys) <= set(known):
        raise Problem(
            SYNTAX_ERROR, "this is no mode of a transaction", "end the statement with ; or leave the mode out"
        )


def _name(identifier: str | None) -> str:
    if not identifier:
        raise Problem(SYNTAX_ERROR, "the savepoint has no name", "give it one")
    return identifier[:_MAX_NAME_LENGTH]


def _setting(nodes: list[Node]) -> tuple[str, list[Node]]:
    """The name that `nodes` start with, and what follows it."""
    for words, name in _PHRASES.items():
        if tuple(node.key for node in nodes[: len(words)]) == words:
            return name, nodes[len(words) :]
    end = 1
    while at(nodes, end).key == ".":
        end += 2
    return ".".join(node.identifier or node.text for node in nodes[:end:2]), nodes[end:]


def _value(nodes: list[Node]) -> str:
    if len(nodes) == 1 and nodes[0].string is not None:
        return nodes[0].string
    return (len(nodes) == 1 and nodes[0].identifier) or printed(nodes).strip()
