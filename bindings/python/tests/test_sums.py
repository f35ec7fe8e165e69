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
        veilsum.secure_sum(updates, decimals=6)
    with pytest.raises(veilsum.InputError, match="lowers the total"):
        veilsum.secure_sum([[1.4]] * 30, decimals=0)
    assert veilsum.secure_sum(updates, decimals=7).tolist() == [5, 2e-6]
    assert veilsum.secure_sum(updates, rounding="allow").tolist() == [5, 0]


@pytest.mark.parametrize("scheme", ["pairwise", "lattice"])
def test_layers_come_back_as_they_were_given(scheme):
    rng, shapes = np.random.default_rng(2), {"w": (3, 4), "b": (4,), "steps": (), "unused": (0, 2)}
    models = [{name: rng.normal(0, 1e-5, shape) for name, shape in shapes.items()} for _ in range(4)]
    named = veilsum.secure_sum([models[0], *(dict(reversed(model.items())) for model in models[1:])], scheme)
    listed = veilsum.secure_sum([list(model.values()) for model in models], scheme)
    assert list(named) == list(shapes) and isinstance(listed, list)
    for name, layer in zip(shapes, listed, strict=True):
        assert layer.shape == shapes[name] and np.array_equal(layer, named[name])
        np.testing.assert_allclose(layer, sum(model[name] for model in models), rtol=0, atol=1e-17)


def test_decimals_follow_the_range_unless_six_will_do_for_bare_arrays():
    assert veilsum.secure_sum([[0.12345678]] * 3) == [0.370371]
    assert veilsum.secure_sum([[0.12345678]] * 3, decimals="auto") == [0.37037034]
    assert veilsum.secure_sum([[0.12345678]] * 3, range=(-1, 1)) == [0.37037034]
    assert veilsum.secure_sum([[1.0, 4e-7]] * 5).tolist() == [5, 2e-6]
    assert veilsum.secure_sum([[1.0], [1e15]]) == [1e15 + 1]


def test_the_settings_that_errors_name_are_arguments():
    assert veilsum.secure_sum([np.float32([0.1])] * 3, range=(0, 0.1)) == [0.3]
    assert veilsum.secure_sum([[1e30, -3]] * 3, range=(-1, 1), out_of_range="clamp").tolist() == [3, -3]
    with pytest.raises(veilsum.InputError, match="lower `corrupt`"):
        veilsum.secure_sum([[1]] * 6, drop=[0, 1, 2])
    assert veilsum.secure_sum([[1]] * 6, drop=[0, 1, 2], corrupt=0.2) == [3]
    with pytest.raises(veilsum.RoundError):
        veilsum.secure_sum([[1]] * 10, drop=[0, 1], dropouts=0.1)
    assert veilsum.secure_sum([[1]] * 3, "lattice", variant="message-scaled", batch=1, ring_degree=8192) == [3]


def test_epsilon_adds_noise_of_the_size_that_it_should():
    noise = veilsum.secure_sum([{"w": np.zeros(4000)}] * 4, range=(-1, 1), max_l1=1, epsilon=2)["w"]
    # The scale is 1, and each half of the parties adds a whole Laplace noise, whose variance is 2.
    assert 3 < noise.var() < 5


def test_parties_send_layers_through_an_aggregator(site):
    (site.folder / "group.toml").write_text(
        "name = 'model'\nscheme = 'pairwise'\nparties = ['a', 'b', 'c']\nbeacon = 'commit-reveal'\n"
        "range = [-1, 1]\ndecimals = 'auto'\nlayers = { 'fc.weight' = [2, 3], 'fc.bias' = [2] }"
    )
    site.run("sum", "deploy", "group.toml", "--dir=g", "--aggregator", free_address())
    site.serve("g/aggregator", "sum")
    parties = [veilsum.SumParty(site.folder / "g/parties" / name, range=(-1, 1)) for name in "abc"]
    model = {"fc.weight": np.arange(6).reshape(2, 3) * 1e-9, "fc.bias": np.array([0.5, -7])}
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda party: party.send("1", model, out_of_range="clamp"), parties)) == [3] * 3
    totals = veilsum.sum_totals(site.folder / "g/aggregator", "1").values
    np.testing.assert_allclose(totals["fc.weight"], 3 * model["fc.weight"], rtol=1e-12)
    assert totals["fc.bias"].tolist() == [1.5, -3]
    with pytest.raises(veilsum.InputError, match="'fc.weight' has the shape"):
        parties[0].send("2", model | {"fc.weight": model["fc.weight"].T})
    with pytest.raises(veilsum.InputError, match="'fc.bias' is outside the range"):
        parties[0].send("2", model)
    with pytest.raises(veilsum.InputError, match="does not have this `epsilon`"):
        veilsum.SumParty(site.folder / "g/parties/a", epsilon=1)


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
        ([[1], [1e15]], {"decimals": 6}, "too large"),
        ([{"w": [1], "b": [2]}, {"w": [1]}], {}, "party 1 lacks the layer 'b'"),
        ([{"w": [1]}, {"w": [1], "b": [2]}], {}, "party 1 has the layer 'b', which party 0 lacks"),
        ([{"w": [[1, 2]]}, {"w": [[1], [2]]}], {}, r"the layer 'w' has the shape \(2, 1\) in party 1"),
        ([[[1], [2, 3]], [[1, 2], [3]]], {}, "the layer 0 has the shape"),
        ([{0: [1], 1: [2, 3]}, [[1], [2, 3]]], {}, "are a dict"),
        ([{"w": [1]}, {"w": [np.inf]}], {}, "the layer 'w' of party 1 has a value"),
        ([{"w": [1e-12], "n": 10**9}] * 3, {}, "the layer 'w': rounding"),
        ([{"w": [0, 2]}] * 3, {"range": (0, 1)}, "index 1 of the layer 'w' of party 0 is outside"),
        ([{}] * 3, {}, "no values"),
        ([[1]] * 3, {"epsilon": 1}, "needs a range"),
        ([[1.0]] * 3, {"epsilon": 0, "range": (0, 1)}, "epsilon is out of range"),
        ([[1]] * 3, {"range": (1, 0)}, "not a range"),
        ([[1, 1]] * 3, {"max_l1": 1}, "max_l1"),
        ([[1]] * 3, {"min_group": -1}, "min_group"),
        ([[1]] * 3, {"graph": "ring"}, "not a graph"),
        ([[1]] * 3, {"failure_bits": 5}, "failure_bits"),
        ([[1]] * 3, {"batch": 2}, "for the lattice"),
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
    with pytest.raises(veilsum.InputError, match=r'layers = { "w" = \[3\] }'):
        parties[0].send("tuesday", {"w": [1, 2, 3]})
    with pytest.raises(veilsum.InputError, match="range"):
        parties[0].send("tuesday", [1, 2, 2001])
    with pytest.raises(veilsum.InputError, match="turns every value into 0"):
        parties[0].send("tuesday", [1, 0.004, 3])
    with pytest.raises(veilsum.InputError, match="time ran out"):
        parties[0].send("tuesday", [1, 0.004, 3], timeout=0, rounding="allow")
    with pytest.raises(veilsum.RoundError, match="no round"):
        veilsum.sum_totals(site.folder / "g/aggregator", "tuesday")
