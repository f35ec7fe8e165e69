"""Why a statement cannot be answered."""

from veilsum.errors import QueryError

# The core names this command wherever it refuses SQL that this package may answer.
OUTER_SQL_HINT = "python -m veilsum.console"

# How both parsers begin.
NOT_VALID = "the SQL is not valid"


class UnanswerableError(QueryError):
    """The SQL is not valid, or needs single rows. The core may be able to say better why."""


def refusal(cause: str, fix: str) -> UnanswerableError:
    return UnanswerableError(f"{cause}\n  fix: {fix}")


def past_limit(cause: str, fix: str) -> QueryError:
    return QueryError(f"{cause}\n  fix: {fix}")


def single_rows(what: str, fix: str) -> UnanswerableError:
    return refusal(f"{what} would need single rows of readings, which cannot be read", fix)


def too_complex() -> UnanswerableError:
    return refusal("the query is too long or nests too deeply", "simplify it, or split it into several queries")


def transforms_values(what: str) -> UnanswerableError:
    return single_rows(what, "aggregate the measure times any factor of attributes and time, and work on the result")
