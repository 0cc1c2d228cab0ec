"""`Ball`: batches, copies, comparison, printing and invalid arguments."""

import pickle
import tracemalloc
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm
from robustmdp.balls import Support
from tests.balls.catalogue import FAMILIES, P, V, power_generator, sample_dense_mdp

FACTORIES = {name: FAMILIES[name].build_ball for name in ("L1", "L1 off support", "chi-squared", "KL", "k=3", "f=KL")}
for_each_factory = pytest.mark.parametrize("build_ball", FACTORIES.values(), ids=FACTORIES)


@dataclass(frozen=True, eq=False, repr=False)
class DataclassBall(rm.L1):
    scale: float = 1.0
    moved_mass: float = field(init=False)

    def __post_init__(self):
        super().__post_init__()
        object.__setattr__(self, "moved_mass", self.scale * self.radius)

    def budget(self):
        return self.moved_mass


class ConstructorBall(rm.L1):
    def __init__(self, scale, radius):
        super().__init__(radius)
        self.scale = scale
        self.moved_mass = scale * self.radius

    def budget(self):
        return self.moved_mass


@for_each_factory
def test_worst_case_broadcasts_batch(build_ball):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(4), size=(2, 1))
    v = rng.normal(size=(3, 4))
    radii = np.array([[0, 0.1, 9], [1, 0, 1e-5]])
    worst = build_ball(radii).worst_case(p, v)
    assert worst.distribution.shape == (2, 3, 4)
    for i, j in np.ndindex(2, 3):
        single = build_ball(radii[i, j]).worst_case(p[i, 0], v[j])
        assert single.value == worst.value[i, j]
        assert single.lower_bound == worst.lower_bound[i, j]
        np.testing.assert_array_equal(single.distribution, worst.distribution[i, j])


@for_each_factory
def test_worst_case_handles_degenerate_rows(build_ball):
    assert build_ball(0.5).worst_case([1], [7]).value == 7
    np.testing.assert_array_equal(build_ball(0.5).worst_case(P, [2, 2, 2]).distribution, P)
    np.testing.assert_array_equal(build_ball(0).worst_case(P, V).distribution, P)
    assert build_ball(0.5).worst_case(np.empty((0, 3)), V).value.shape == (0,)


@for_each_factory
def test_worst_case_uses_zero_probability_outcome_only_off_support(build_ball):
    ball = build_ball(0.2)
    expected = 1.8 - 0.1 * (3 + 50) if ball.leaves_support else ball.worst_case(P, V).value
    assert ball.worst_case([*P, 0], [*V, -50]).value == pytest.approx(expected, abs=1e-13)


@for_each_factory
def test_ball_neither_modifies_nor_aliases_arguments(build_ball):
    radii = np.array([0.1, 0.2])
    p = np.array([P, P])
    v = np.array([V, V])
    ball = build_ball(radii)
    radii[:] = 9
    ball.worst_case(p, v)
    assert ball.radius.tolist() == [0.1, 0.2]
    np.testing.assert_array_equal(p, [P, P])
    np.testing.assert_array_equal(v, [V, V])


@for_each_factory
def test_ball_pickles_and_compares_by_value(build_ball):
    copy = pickle.loads(pickle.dumps(build_ball(0.1)))
    assert copy.worst_case(P, V).value == build_ball(0.1).worst_case(P, V).value
    assert len({copy, build_ball(0.1), build_ball(0.2), build_ball([0.1])}) == 3


def test_ball_comparison_includes_constructor_arguments_of_subclass():
    assert len({ConstructorBall(1, 0.1), ConstructorBall(1, 0.1), ConstructorBall(2, 0.1)}) == 2


def test_ball_repr_shows_arguments():
    assert [repr(build_ball(0.1)) for build_ball in FACTORIES.values()] == [
        "L1(0.1, support='nominal')",
        "L1(0.1, support='all')",
        "ChiSquared(0.1)",
        "KL(0.1)",
        "CressieRead(0.1, k=3.0)",
        "FDivergence(0.1, f=kl_generator)",
    ]
    assert repr(rm.KL([0.1, 0.2])) == "KL(<2 radii>)"
    assert repr(rm.FDivergence(0.1, partial(power_generator, 2))) == "FDivergence(0.1, f=<partial>)"


@for_each_factory
def test_with_radius_keeps_other_parameters(build_ball):
    ball = build_ball(0.1)
    assert ball.with_radius([0.3, 0.4]) == build_ball([0.3, 0.4])
    assert ball == build_ball(0.1)


@pytest.mark.parametrize("ball_type", [DataclassBall, ConstructorBall])
def test_with_radius_recomputes_derived_attributes_of_subclass(ball_type):
    ball = ball_type(scale=2, radius=0.01).with_radius(0.1)
    assert type(ball) is ball_type
    assert ball.worst_case(P, V).value == pytest.approx(1.8 - 0.2 * 3)


def test_with_radius_rejects_subclass_that_it_cannot_rebuild():
    class TotalVariation(rm.L1):
        def __init__(self, distance):
            super().__init__(2 * distance)

    with pytest.raises(ValueError, match=r"TotalVariation must override with_radius.*\(distance\)"):
        TotalVariation(0.1).with_radius(0.2)


@for_each_factory
def test_is_monotone_holds_only_while_solver_is_inherited(build_ball):
    ball = build_ball(0.1)
    options = {name: value for name, value in vars(ball).items() if not name.startswith("_")}

    class Renamed(type(ball)):
        pass

    class Replaced(type(ball)):
        solver = property(lambda self: rm.KL(0.1).solver)

    assert Renamed(**options).is_monotone
    assert not Replaced(**options).is_monotone


def test_bind_reports_support():
    class ReplacedSolver(rm.L1):
        solver = property(lambda self: rm.L1(0.1).solver)

    mdp = sample_dense_mdp(seed=0)
    assert rm.L1(0.1).bind(mdp).support is Support.NOMINAL
    assert rm.L1(0, "all").bind(mdp).support is Support.NOMINAL
    assert rm.L1(0.1, "all").bind(mdp).support is Support.EXTREME_STATE
    assert ReplacedSolver(0.1, "all").bind(mdp).support is Support.ALL_STATES


def test_worst_case_accepts_single_precision_probabilities():
    assert rm.KL(0.1).worst_case(np.float32(P), V).value == pytest.approx(rm.KL(0.1).worst_case(P, V).value, abs=1e-6)


@pytest.mark.parametrize(
    ("radius", "p", "v"),
    [
        (0.1, np.tile(P, (3000, 1, 1)), np.tile(V, (3000, 1))),
        (np.zeros((3000, 1)), P, np.tile(V, (3000, 1))),
        (0.1, np.broadcast_to(P, (3000, 3000, 3)), V),
        (0.1, P, np.broadcast_to(V, (3000, 3000, 3))),
    ],
    ids=["p with v", "radius with v", "view of p", "view of v"],
)
def test_worst_case_checks_memory_limit_before_allocating(monkeypatch, radius, p, v):
    monkeypatch.setenv("ROBUSTMDP_MEMORY_GB", "0.1")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"worst_case .* \(3000, 3000, 3\) .* above the limit of 0.1 GB"):
            rm.KL(radius).worst_case(p, v)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1e6


@pytest.mark.parametrize(
    ("build_ball", "message"),
    [
        (lambda: rm.KL(-0.1), "radius is -0.1, but cannot be negative"),
        (lambda: rm.KL([0.1, -2]), r"radius\[1\] is -2.0"),
        (lambda: rm.KL([0.1, np.nan]), r"radius\[1\] is nan"),
        (lambda: rm.KL(np.inf), "finite"),
        (lambda: rm.KL("wide"), "radius must be a number"),
        (lambda: rm.KL(0.1).with_radius(-1), "negative"),
        (lambda: rm.CressieRead(0.1, 1), "above 1"),
        (lambda: rm.CressieRead(0.1, [2, 3]), "one number"),
        (lambda: rm.L1(0.1, support="everything"), "'nominal' or 'all'"),
    ],
)
def test_ball_rejects_invalid_arguments(build_ball, message):
    with pytest.raises(ValueError, match=message):
        build_ball()


@pytest.mark.parametrize(
    ("radius", "p", "v", "message"),
    [
        (0.1, [P, [0.2, 0.3, 0.4]], V, r"p\[1\] sums to 0.9"),
        (0.1, [1.5, -0.5, 0], V, r"p\[1\] is -0.5"),
        (0.1, P, [0, 1, np.inf], r"v\[2\] is inf"),
        (0.1, P, [0, 1], "equally many outcomes"),
        (0.1, P, [-1e308, 0, 1e308], "overflows"),
        (0.1, [], [], "at least one"),
        ([0.1, 0.2, 0.3], [P, P], V, r"of p, \(2,\), of v, \(\), and of radius, \(3,\), do not broadcast"),
    ],
)
def test_worst_case_rejects_invalid_arguments(radius, p, v, message):
    with pytest.raises(ValueError, match=message):
        rm.KL(radius).worst_case(p, v)


def test_worst_case_rejects_series_with_different_labels():
    p = pd.Series({"good": 0.2, "bad": 0.8})
    v = pd.Series({"bad": 0.0, "good": 1.0})
    with pytest.raises(ValueError, match=r"\['good', 'bad'\], but v labels them \['bad', 'good'\]"):
        rm.L1(0.2).worst_case(p, v)
    assert rm.L1(0.2).worst_case(p, v.reindex(p.index)).value == pytest.approx(0.1)
