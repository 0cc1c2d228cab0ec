"""Every form of policy that the library gives out is accepted back, aligned by label."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustmdp as rm

NOMINAL = rm.KL(0)
BALL = rm.L1(0.2)
DISCOUNTED = rm.Discounted(0.5)
THREE_STEPS = rm.FiniteHorizon(3)
COLUMNS = ["state", "action", "next_state", "probability", "reward"]

LABEL_SETS = [
    [3, -1, 10, 0],
    ["b", "a", "d", "c"],
    ["007", "7", "NA", "None"],
    ["1e3", "2.0", "0.5", "x"],
    ["=1+1", "-x", 'a,"b"', "é"],
    [(0, 1), (1, 0), (0, 0), (1, 1)],
]


def build_mdp(transitions, **options):
    return rm.MDP.from_table(pd.DataFrame(transitions, columns=COLUMNS), **options)


def build_machine():
    """Build a model in which "run" pays 1 and "rest" pays 0 when new, and 2 and 4 when worn."""
    transitions = [
        ("new", "run", "worn", 1, 1),
        ("new", "rest", "new", 1, 0),
        ("worn", "run", "worn", 1, 2),
        ("worn", "rest", "new", 1, 4),
    ]
    return build_mdp(transitions, initial="new")


@st.composite
def draw_plan_and_permuted_model(draw):
    """Draw an evaluated policy, and its model with the table's rows in another order. The last state is terminal."""
    states = draw(st.sampled_from(LABEL_SETS))
    actions = draw(st.sampled_from(LABEL_SETS))[:3]
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    transitions = [
        (state, actions[action], next_state, probability, rng.random())
        for state in states[:-1]
        for action in rng.permutation(3)[: rng.integers(1, 4)]
        for next_state, probability in zip(states, rng.dirichlet(np.ones(4)), strict=True)
    ]
    mdp = build_mdp(transitions, initial={states[0]: 1}, terminal=states[-1:])
    permuted = build_mdp(draw(st.permutations(transitions)), initial={states[0]: 1}, terminal=states[-1:])

    criterion = draw(st.sampled_from([DISCOUNTED, THREE_STEPS]))
    is_available = np.isfinite(rm.solve(mdp, NOMINAL, criterion).q_values)
    weights = rng.random(is_available.shape) * is_available
    if draw(st.booleans()):
        policy = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    else:
        policy = weights.argmax(axis=-1)
    return rm.evaluate(mdp, BALL, criterion, policy), permuted


def export_csv(plan):
    with tempfile.TemporaryDirectory() as directory:
        plan.to_csv(Path(directory, "policy.csv"))
        return rm.read_policy(Path(directory, "policy.csv"))


def export_series(plan):
    frame = plan.to_frame()
    value_column = "probability" if "probability" in frame else "action"
    return frame.set_index(list(frame.columns[: frame.columns.get_loc(value_column)]))[value_column]


EXPORTS = {
    "result": lambda plan: plan,
    "frame": lambda plan: plan.to_frame(),
    "shuffled frame": lambda plan: plan.to_frame().sample(frac=1, random_state=0),
    "indexed frame": lambda plan: plan.to_frame().set_index("state"),
    "nullable frame": lambda plan: plan.to_frame().convert_dtypes(),
    "series": export_series,
    "csv": export_csv,
    "frame of csv": lambda plan: export_csv(plan).to_frame(),
}


@pytest.mark.parametrize("export", EXPORTS)
@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(draw_plan_and_permuted_model())
def test_policy_round_trip_preserves_values(export, case):
    plan, permuted = case
    actual = rm.evaluate(permuted, BALL, plan.criterion, EXPORTS[export](plan))
    state_order = [permuted.states.index(state) for state in plan.mdp.states]
    np.testing.assert_allclose(actual.values[..., state_order], plan.values, atol=1e-6)


@pytest.mark.parametrize(
    "policy",
    [
        {"worn": "rest", "new": {"rest": 0.25, "run": 0.75}},
        {"worn": {"rest": 1, "run": 0}, "new": pd.Series({"rest": 0.25, "run": 0.75})},
        pd.DataFrame({"rest": [1, 0.25], "run": [np.nan, 0.75]}, index=["worn", "new"]),
        pd.DataFrame({"rest": [1, 0.25], "run": [0, 0.75]}, index=pd.Index(["worn", "new"], name="state")),
        pd.Series({("rest", "worn"): 1, ("rest", "new"): 0.25, ("run", "new"): 0.75}).rename_axis(["action", "state"]),
        np.array([[0.75, 0.25], [0, 1]], dtype=np.float32),
    ],
)
def test_evaluate_accepts_stochastic_policy(policy):
    assert rm.evaluate(build_machine(), NOMINAL, rm.FiniteHorizon(1), policy).values[0].tolist() == [0.75, 4]


@pytest.mark.parametrize(
    "policy",
    [
        {"worn": "rest", "new": "run"},
        pd.Series({"worn": "rest", "new": "run"}),
        pd.Series({"worn": "rest", "new": "run"}, dtype="category"),
        pd.DataFrame({"State": ["worn", "new"], "action": ["rest", "run"]}),
        pd.DataFrame({"action": ["rest", "run"]}, index=["worn", "new"]),
        pd.DataFrame({"state": ["worn", "other", "new"], "action": ["rest", "unknown", "run"]}),
        *(np.array([0, 1], dtype=dtype) for dtype in (np.uint8, np.uint64, np.int8)),
        np.eye(2, dtype=bool),
    ],
)
def test_evaluate_accepts_deterministic_policy(policy):
    assert rm.evaluate(build_machine(), NOMINAL, rm.FiniteHorizon(1), policy).values[0].tolist() == [1, 4]


def test_unsigned_indices_leave_terminal_state_without_action():
    mdp = build_mdp([(0, "a", 1, 1, 1), (0, "b", 1, 1, 2)], initial=0, terminal=[1])
    plan = rm.evaluate(mdp, NOMINAL, DISCOUNTED, rm.solve(mdp, NOMINAL, DISCOUNTED).policy.astype(np.uint8))
    assert plan.policy.tolist() == [1, -1]
    assert plan.action(1) is None


@pytest.mark.parametrize("convert", [dict, pd.Series])
def test_policy_accepts_tuple_labels(convert):
    cells = [(0, 1), (1, 0)]
    mdp = build_mdp([(cell, move, cell, 1, cell[0] + 2 * move[0]) for cell in cells for move in cells])
    plan = rm.evaluate(mdp, NOMINAL, rm.FiniteHorizon(1), convert({(1, 0): (0, 1), (0, 1): (1, 0)}))
    assert plan.values[0].tolist() == [2, 1]
    assert plan.action((0, 1)) == mdp.actions[1]


def test_policy_rejects_two_spellings_of_one_label():
    cells = [(0, 1), (1, 0)]
    mdp = build_mdp([(cell, move, cell, 1, move[0]) for cell in cells for move in cells])
    with pytest.raises(ValueError, match=r"spells the state '\(0, 1\)'"):
        rm.evaluate(mdp, NOMINAL, DISCOUNTED, {(0, 1): (0, 1), "(0,1)": (1, 0), (1, 0): (0, 1)})
    with pytest.raises(ValueError, match=r"spells the action '\(0, 1\)'"):
        rm.evaluate(mdp, NOMINAL, DISCOUNTED, {(0, 1): {(0, 1): 1, "(0,1)": 1}, (1, 0): (0, 1)})


def test_to_frame_lists_each_played_action_with_its_probability():
    plan = rm.evaluate(build_machine(), NOMINAL, rm.FiniteHorizon(1), np.array([[0.75, 0.25], [0, 1]]))
    assert plan.to_frame().to_dict("list") == {
        "step": [0, 0, 0],
        "state": ["new", "new", "worn"],
        "action": ["run", "rest", "rest"],
        "probability": [0.75, 0.25, 1],
        "value": [0.75, 0.75, 4],
    }


def test_action_rejects_state_with_several_played_actions():
    plan = rm.evaluate(build_machine(), NOMINAL, DISCOUNTED, np.array([[0.75, 0.25], [0, 1]]))
    assert plan.action("worn") == "rest"
    with pytest.raises(ValueError, match="stochastic in state 'new'.*'run': 0.75"):
        plan.action("new")


def test_action_rejects_step_beyond_horizon():
    with pytest.raises(ValueError, match="step must be from 0 to 2, not 3"):
        rm.solve(build_machine(), NOMINAL, THREE_STEPS).action("new", step=3)


@pytest.mark.parametrize("ball", [NOMINAL, rm.L1(0.1, support="all")])
@pytest.mark.parametrize("export", ["result", "frame", "csv"])
def test_policy_from_log_evaluates_on_true_lake(export, ball):
    lake = rm.MDP.from_gymnasium(gym.make("FrozenLake-v1"))
    log = rm.simulate(lake, np.full((16, 4), 0.25), horizon=40, episodes=2000, seed=0).to_frame()
    data = rm.Observations.from_table(log, initial=0, terminal=[5, 7, 11, 12, 15])
    certificate = rm.certify(data, NOMINAL, rm.FiniteHorizon(10), reward_range=(0, 1))
    assert certificate.action(5) is None
    actual = rm.evaluate(lake, ball, rm.FiniteHorizon(10), EXPORTS[export](certificate))
    expected = rm.evaluate(lake, ball, rm.FiniteHorizon(10), np.where(certificate.policy < 0, 3, certificate.policy))
    np.testing.assert_allclose(actual.values, expected.values)


def build_model_with_unreachable_states(**options):
    """Build a model in which "goal" is entered only on termination, and "island" only from itself."""
    transitions = [
        ("start", "wait", "start", 1, 0, False),
        ("start", "go", "goal", 1, 1, True),
        ("goal", "wait", "goal", 1, -1, False),
        ("goal", "go", "start", 1, -2, False),
        ("island", "wait", "island", 1, -3, False),
        ("island", "go", "start", 1, -4, False),
    ]
    return rm.MDP.from_table(pd.DataFrame(transitions, columns=[*COLUMNS, "terminated"]), **options)


@pytest.mark.parametrize("policy", [{"start": "go"}, {"start": {"go": 1.0}}, [1, -1, -1]])
@pytest.mark.parametrize("ball", [BALL, rm.L1(0, support="all")])
def test_unreachable_state_is_completed_with_first_action(policy, ball):
    mdp = build_model_with_unreachable_states(initial="start")
    plan = rm.evaluate(mdp, ball, DISCOUNTED, policy)
    assert [plan.action(state) for state in mdp.states] == ["go", "wait", "wait"]
    assert plan.values == pytest.approx([1, -2, -6], abs=1e-6)
    assert rm.simulate(mdp, policy, horizon=3, seed=0).returns.tolist() == [1]


def test_off_support_adversary_makes_every_state_need_an_action():
    mdp = build_model_with_unreachable_states(initial="start")
    with pytest.raises(ValueError, match="no action for state 'goal'"):
        rm.evaluate(mdp, rm.L1(0.1, support="all"), DISCOUNTED, {"start": "go", "island": "go"})


def test_model_without_initial_needs_action_wherever_no_episode_terminates():
    mdp = build_model_with_unreachable_states()
    assert rm.evaluate(mdp, BALL, DISCOUNTED, {"start": "go", "island": "go"}).values[2] == pytest.approx(-3.5)
    with pytest.raises(ValueError, match="no action for state 'island'"):
        rm.evaluate(mdp, BALL, DISCOUNTED, {"start": "go"})


def test_step_dependent_policy_needs_action_only_from_step_of_first_arrival():
    policy = pd.DataFrame({"step": [0, 1, 1], "state": ["new", "new", "worn"], "action": ["run", "run", "rest"]})
    assert rm.evaluate(build_machine(), NOMINAL, rm.FiniteHorizon(2), policy).initial_value == 5
    with pytest.raises(ValueError, match="no action for state 'worn' at step 1"):
        rm.evaluate(build_machine(), NOMINAL, rm.FiniteHorizon(2), policy[:2])


def test_step_dependent_model_needs_action_only_in_reachable_states():
    mdp = rm.problems.random_sparse(6, 2, 1, seed=0, steps=3)
    table = mdp.to_frame()
    complete = np.ones((3, 6), dtype=int)
    partial = np.full((3, 6), -1)
    reachable = [0]
    for step in range(3):
        partial[step, reachable] = 1
        reachable = table[(table.step == step) & table.state.isin(reachable)].next_state.tolist()
    expected = rm.evaluate(mdp, NOMINAL, THREE_STEPS, complete).initial_value
    assert rm.evaluate(mdp, NOMINAL, THREE_STEPS, partial).initial_value == expected
    state = partial[2].argmax()
    partial[2, state] = -1
    with pytest.raises(ValueError, match=f"no action for state {state} at step 2"):
        rm.evaluate(mdp, NOMINAL, THREE_STEPS, partial)


def test_equivalent_actions_need_no_choice_unless_radii_differ():
    mdp = rm.problems.two_state(0.5)
    assert rm.evaluate(mdp, NOMINAL, THREE_STEPS, {}).initial_value == 2
    with pytest.raises(ValueError, match="no action for state 1"):
        rm.evaluate(mdp, rm.L1([0.1, 0.1, 0.1, 0.2]), THREE_STEPS, {})


@pytest.mark.parametrize(
    "second_action",
    [
        [(0, "b", 0, 0.4, 0), (0, "b", 1, 0.6, 0)],
        [(0, "b", 0, 0.5, 0), (0, "b", 1, 0.5, 1)],
        [(0, "b", 0, 0.5, 0), (0, "b", 2, 0.5, 0)],
        [(0, "b", 0, 1, 0)],
    ],
)
def test_actions_with_any_different_outcome_need_a_choice(second_action):
    others = [(0, "a", 0, 0.5, 0), (0, "a", 1, 0.5, 0), (1, "a", 1, 1, 0), (2, "a", 2, 1, 0)]
    with pytest.raises(ValueError, match="no action for state 0"):
        rm.evaluate(build_mdp(others + second_action, initial=0), NOMINAL, THREE_STEPS, {})


def build_policy_frame(**columns):
    return pd.DataFrame({"state": ["new", "worn"], "action": ["run", "rest"]} | columns)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"new": "run"}, "no action for state 'worn'"),
        ({"new": "run", "worn": None}, "no action for state 'worn'"),
        ({"new": "run", "worm": "run"}, "no state 'worm'"),
        ({"new": "run", "worn": "fly"}, "no action 'fly'"),
        ({"new": "run", "worn": {"run": 0.5, "rest": 0.4}}, "state 'worn' sum to 0.9,"),
        ({"new": "run", "worn": {"run": "half"}}, r"policy\['worn'\]\['run'\]"),
        (pd.Series({"new": "run", "worm": "run"}), "index holds 'worm'"),
        (pd.Series({(0, "new"): "run"}), "name its levels"),
        (build_policy_frame(state=["new", "new"]), "state 'new' more than once"),
        (build_policy_frame(state="new", action="run", probability=[0.5, 0.5]), "'run' more than once for state 'new'"),
        (build_policy_frame(state=["a", "b"]), "shares no state"),
        (build_policy_frame(action=[["run"], ["rest"]]), "column action must hold"),
        (build_policy_frame().rename(columns={"state": "condition"}), "lacks the column state"),
        (build_policy_frame(state=["new", None]), "data row 2.*state is missing"),
        (build_policy_frame(action=["run", None], probability=1), "data row 2.*action is missing"),
        (build_policy_frame(probability=[1, np.nan]), "data row 2.*probability is missing"),
        (build_policy_frame(probability=[1, -1]), "data row 2.*negative"),
        (build_policy_frame(step=[0, 0.5]), "data row 2.*step"),
        (build_policy_frame(step=[0, 1]), "2 steps, but the horizon is 3"),
        (build_policy_frame(step=[0, 10**12]), "GB"),
        (build_policy_frame().drop(columns="action"), "lacks the column action"),
        (build_policy_frame()[:0], "no data rows"),
        ([0, 2], "index 2 for state 'worn'"),
        ([0, 1 - 2**32], "index -4294967295 for state 'worn'"),
        ([[0, 1], [1, 0]], "give probabilities as floats"),
        ([[1.5, -0.5], [0, 1]], "action 'rest' in state 'new' the probability -0.5"),
        ([[np.nan, 1], [0, 1]], "action 'run' in state 'new' the probability nan"),
        ("policy.csv", "read_policy"),
    ],
)
def test_evaluate_rejects_invalid_policy(policy, message):
    with pytest.raises(ValueError, match=message):
        rm.evaluate(build_machine(), NOMINAL, THREE_STEPS, policy)


@pytest.mark.parametrize("choice", [2, {2: 0.5, 1: 0.5}])
def test_evaluate_rejects_unavailable_action(choice):
    with pytest.raises(ValueError, match="action 2 in state 1, where it is not available"):
        rm.evaluate(rm.problems.gambler(4), NOMINAL, THREE_STEPS, {1: choice, 2: 1, 3: 1})
