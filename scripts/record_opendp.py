"""Records OpenDP's accounting for crates/streams/task/tests/opendp.rs. It needs `pip install opendp`."""

from importlib.metadata import version
from pathlib import Path

import opendp.prelude as dp

RECORD = Path(__file__).parent.parent / "crates/streams/task/tests/data/opendp.csv"
SENSITIVITY = 50


def loss(delta: float | None, scale: float, queries: int) -> float:
    """The epsilon of so many answers with this noise, on a total that one stream moves by SENSITIVITY."""
    space = dp.atom_domain(T=int), dp.absolute_distance(T=int)
    if delta is None:
        return float(dp.c.make_composition([dp.m.make_laplace(*space, scale)] * queries).map(SENSITIVITY))
    answers = dp.c.make_composition([dp.m.make_gaussian(*space, scale)] * queries)
    return float(dp.c.make_zCDP_to_approxDP(answers).map(SENSITIVITY).epsilon(delta))


def main() -> None:
    dp.enable_features("contrib")
    lines = [f"# OpenDP {version('opendp')}: delta, sensitivity, scale, queries, epsilon"]
    for delta in (None, 1e-3, 1e-6, 1e-8, 1e-12):
        for scale in (5, 50, 400, 10_000):
            for queries in (1, 30):
                lines.append(f"{delta or ''},{SENSITIVITY},{scale},{queries},{loss(delta, scale, queries):.9f}")
    RECORD.parent.mkdir(exist_ok=True)
    RECORD.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
