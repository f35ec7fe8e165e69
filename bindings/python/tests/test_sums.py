"""Sums of arrays, in one process and through a real aggregator."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import EXAMPLES, free_address

import veilsum


@pytest.mark.parametrize("scheme", ["pairwise", "lattice"])
def test_sums_are_exact_and_keep_their_shape(scheme):
    rng = np.random.default_rng(1)
    integers = rng.integers(-(2**40), 2**40, (12, 3, 5)).transpose(0, 2, 1)
    total = veilsum.secure_sum(integers, scheme)
    assert total.dtype == np.int64 and np.array_equal(total, integers.sum(axis=0))
    floats = rng.normal(size=(4, 100)).astype(np.float32)
    assert np.abs(veilsum.secure_sum(floats, scheme) - floats.sum(axis=0, dtype=float)).max() <= 4 * 0.5e-6
    assert veilsum.secure_sum([[0.26], [1], [True]], scheme, decimals=1) == [2.3]


def test_rounding_that_changes_a_total_is_refused_unless_it_is_allowed():
    updates = [[1.0, 4e-7]] * 5
    with pytest.raises(veilsum.InputError, match=r"position 1 .* turns every value into 0"):
        veilsum.secure_sum(updates)
    with pytest.raises(veilsum.InputError, match="lowers the total"):
        veilsum.secure_sum([[1.4]] * 30, decimals=0)
    assert veilsum.secure_sum(updates, decimals=7).tolist() == [5, 2e-6]
    assert veilsum.secure_sum(updates, rounding="allow").tolist() == [5, 0]


def test_only_pairwise_does_without_a_party():
    arrays = [[2**party] for party in range(12)]
    assert veilsum.secure_sum(arrays, drop=[2, 10]) == [2**12 - 1 - 2**2 - 2**10]
    with pytest.raises(veilsum.RoundError, match="as the round lacks"):
        veilsum.secure_sum(arrays, "lattice", drop=[2])


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ([], {}, "shapes"),
        ({1: [5], 2: [6], 3: [7]}, {}, "not one array"),
        ([[1], [1, 2]], {}, "shapes"),
        ([[1], [np.nan]], {}, "NaN"),
        ([[1], np.ma.array([1], mask=True)], {}, "masked"),
        ([[1], ["1"]], {}, "type"),
        ([[1], [1e15]], {}, "too large"),
        ([[1], np.array([2**63], np.uint64)], {}, "too large"),
        ([[2**62]] * 4, {}, "fix"),
        ([[1]] * 3, {"drop": [-1]}, "no party"),
        ([[1]] * 3, {"rounding": "yes"}, "not a choice of rounding"),
        ([[1]] * 3, {"scheme": "slap"}, "not a scheme"),
    ],
)
def test_bad_arrays_are_refused(arrays, options, cause):
    with pytest.raises(veilsum.InputError, match=cause):
        veilsum.secure_sum(arrays, **options)


@pytest.mark.parametrize("scheme", ["pairwise", "lattice"])
def test_parties_send_through_an_aggregator(site, scheme):
    group = (EXAMPLES / "sum/group.toml").read_text().replace("pairwise", scheme).replace("dropouts", "decimals = 2 #")
    (site.folder / "group.toml").write_text(group)
    site.run("sum", "deploy", "group.toml", "--dir=g", "--aggregator", free_address())
    site.serve("g/aggregator", "sum")
    parties = [
        veilsum.SumParty(card.parent) for card in site.folder.glob("g/**/card.toml") if card.parent.name != "aggregator"
    ]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda party: party.send("monday", np.array([1, 0.25, 2000])), parties)) == [4] * 4
    totals = veilsum.sum_totals(site.folder / "g/aggregator", "monday")
    assert (totals.values.tolist(), totals.parties) == ([4, 1, 8000], 4)
    with pytest.raises(veilsum.InputError, match="range"):
        parties[0].send("tuesday", [1, 2, 2001])
    with pytest.raises(veilsum.InputError, match="turns every value into 0"):
        parties[0].send("tuesday", [1, 0.004, 3])
    with pytest.raises(veilsum.InputError, match="time ran out"):
        parties[0].send("tuesday", [1, 0.004, 3], timeout=0, rounding="allow")
    with pytest.raises(veilsum.RoundError, match="no round"):
        veilsum.sum_totals(site.folder / "g/aggregator", "tuesday")
