"""Aggregates of two arguments that follow from sums, such as a measure's slope over temperature."""

from __future__ import annotations

from veilsum._sql import tree
from veilsum._sql.database import Workspace
from veilsum._sql.tree import Node

_COVARIANCE = "(avg($1 * $2) {0} - avg($1) {0} * avg($2) {0})"

# Under a filter {0}, which keeps the rows that have both arguments.
_FORMULAS = {
    "covar_pop": _COVARIANCE,
    "covar_samp": f"{_COVARIANCE} * count($1) {{0}} / nullif(count($1) {{0}} - 1, 0)",
    "corr": f"{_COVARIANCE} / nullif(stddev_pop($1) {{0}} * stddev_pop($2) {{0}}, 0)",
    "regr_r2": f"{_COVARIANCE} ** 2 / nullif(var_pop($1) {{0}} * var_pop($2) {{0}}, 0)",
    "regr_slope": f"{_COVARIANCE} / nullif(var_pop($2) {{0}}, 0)",
    "regr_intercept": f"avg($1) {{0}} - avg($2) {{0}} * {_COVARIANCE} / nullif(var_pop($2) {{0}}, 0)",
}


def expanded(workspace: Workspace, call: Node) -> Node | None:
    """The formula for an aggregate, if it has one."""
    if call["function_name"] not in _FORMULAS or call["distinct"]:
        return None
    condition = "FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL" + (" AND $3)" if call["filter"] else ")")
    formula = _FORMULAS[call["function_name"]].format(condition)
    return workspace.template(formula, *tree.arguments(call), call["filter"])
