"""A state is terminal, and a set of states is complete, only if the user has declared it."""

import gymnasium as gym
import numpy as np
import pytest

import robustmdp as rm
from tests.offline.fixtures import assert_covers

# Most arrivals in "down" end the episode. After the others it pays -1 for ever.
RARE_CONTINUATION = {
    "state": ["up", "up", "up", "down"],
    "action": "go",
    "next_state": ["up", "down", "down", "down"],
    "probability": [0.797, 0.2, 0.003, 1],
    "reward": [0, 0, 0, -1],
    "terminated": [False, True, False, False],
}
ENDING_LOG = {
    "state": "up",
    "action": "go",
    "next_state": ["up", "down"],
    "reward": 0,
    "terminated": [False, True],
    "count": [80, 20],
}
TEN_STEPS = rm.FiniteHorizon(10)


@pytest.mark.parametrize("states", [None, ["up", "down"]])
def test_certify_covers_state_observed_only_at_termination(states):
    """A log of 100 transitions misses the continuation with probability 0.997**100 = 0.74."""
    mdp = rm.MDP.from_table(RARE_CONTINUATION)
    first_row = mdp.to_frame().query("state == 'up'")
    rng = np.random.default_rng(0)
    missed_count = 0
    for _ in range(100):
        log = first_row.drop(columns="probability").assign(count=rng.multinomial(100, first_row.probability))
        log = log[log["count"] > 0]
        missed_count += len(log) == 2
        data = rm.Observations.from_table(log, states=states)
        assert_covers(rm.certify(data, rm.KL(0.1), TEN_STEPS, reward_range=(-1, 0)), mdp)
    assert missed_count > 50


@pytest.mark.parametrize("states", [None, ["up", "down"]])
@pytest.mark.parametrize(("terminal", "expected_lower"), [((), -10), ("down", 0)])
def test_certify_respects_terminal_declaration_after_csv_round_trip(tmp_path, states, terminal, expected_lower):
    data = rm.Observations.from_table(ENDING_LOG, states=states, terminal=terminal)
    data.to_csv(tmp_path / "log.csv")
    for source in (data, rm.read_log(tmp_path / "log.csv")):
        certificate = rm.certify(source, rm.KL(0.1), TEN_STEPS, reward_range=(-1, 0))
        assert certificate.lower[0, 1] == expected_lower


def test_certify_assumes_no_terminal_state_in_live_environment():
    ball = rm.KL(0.1)
    run = rm.learn(gym.make("FrozenLake-v1"), ball, horizon=10, episodes=200, seed=0, reward_range=(0, 1))
    certificate = rm.certify(run.observations, ball, TEN_STEPS, reward_range=(0, 1))
    hole = 5
    assert hole in run.observations.seen.next_state
    assert certificate.upper[0, hole] == 10
    assert_covers(certificate, rm.MDP.from_gymnasium(gym.make("FrozenLake-v1")))


@pytest.mark.parametrize("initial", [None, "up"])
def test_to_csv_records_declared_terminal_states(tmp_path, initial):
    data = rm.Observations.from_table(ENDING_LOG, terminal="down", initial=initial, actions=["wait"])
    data.to_csv(tmp_path / "log.csv")
    copy = rm.read_log(tmp_path / "log.csv")
    assert copy.terminal.tolist() == [False, True]
    assert copy.pairs == data.pairs
    np.testing.assert_equal(copy.initial, data.initial)


def test_certify_does_not_trust_undeclared_terminal_state_in_stored_log(tmp_path):
    """Version 0.1 wrote this file whether "down" was declared terminal or only inferred to be."""
    path = tmp_path / "log.csv"
    path.write_text(
        "state,action,next_state,count,reward,terminated,closed,declared\n"
        "up,go,up,80,0.0,False,False,False\n"
        "up,go,down,20,0.0,True,False,False\n"
    )
    rm.read_log(path).to_csv(tmp_path / "copy.csv")
    for data in (rm.read_log(path), rm.read_log(tmp_path / "copy.csv")):
        certificate = rm.certify(data, rm.KL(0.1), TEN_STEPS, reward_range=(-1, 0))
        assert_covers(certificate, rm.MDP.from_table(RARE_CONTINUATION))
    declared = rm.certify(rm.read_log(path, terminal="down"), rm.KL(0.1), TEN_STEPS, reward_range=(-1, 0))
    assert declared.lower[0, 1] == 0


@pytest.mark.parametrize("as_model", [False, True])
def test_possible_declares_state_without_moves_terminal(as_model):
    data = rm.Observations.from_table(ENDING_LOG)
    possible = data.estimate() if as_model else data.to_frame().drop(columns="count")
    certificate = rm.certify(data, rm.KL(0.1), TEN_STEPS, reward_range=(-1, 0), possible=possible)
    assert certificate.action("down") is None
    assert certificate.lower[0].tolist() == [0, 0]


def test_possible_keeps_state_with_moves_nonterminal():
    mdp = rm.MDP.from_table(RARE_CONTINUATION)
    certificate = rm.certify(rm.Observations.from_table(ENDING_LOG), rm.KL(0.1), TEN_STEPS, possible=mdp)
    assert certificate.lower[0, 1] == -10
    assert_covers(certificate, mdp)


def test_possible_table_inherits_terminal_states_of_data():
    data = rm.Observations.from_table(ENDING_LOG, terminal="down")
    table = {"state": "up", "action": "go", "next_state": ["up", "down"], "reward": 0}
    assert rm.certify(data, rm.KL(0.1), TEN_STEPS, possible=table).action("down") is None


def test_possible_rejects_state_without_moves_at_next_step():
    log = {"step": [0, 1], "state": "up", "action": "go", "next_state": "up", "reward": 0}
    table = {"step": [0, 0, 0, 1], "state": ["up", "up", "down", "up"], "action": "go", "reward": [0, -1, -1, 0]}
    table["next_state"] = ["up", "down", "up", "up"]
    with pytest.raises(ValueError, match="possible is incomplete.*'down' has no actions"):
        rm.certify(rm.Observations.from_table(log), rm.KL(0.1), rm.FiniteHorizon(2), possible=table)


def test_certify_rejects_continuing_move_into_state_without_actions():
    log = ENDING_LOG | {"terminated": False, "count": [99, 1]}
    data = rm.Observations.from_table(log, states=["up", "down"], actions={"down": []})
    with pytest.raises(ValueError, match="the move to 'down'.*no actions"):
        rm.certify(data, rm.KL(0.1), TEN_STEPS, reward_range=(-1, 0))


@pytest.mark.parametrize("ball", [rm.KL(0.1), rm.L1(0.2, support="all")], ids=repr)
@pytest.mark.parametrize("declaration", ["range", "table", "model"])
def test_certify_pays_terminal_value_of_state_reached_after_last_step(ball, declaration):
    table = {"step": 0, "state": "start", "action": "go", "next_state": ["won", "lost"], "reward": 0}
    ending = rm.MDP.from_table(table | {"probability": 0.5, "terminated": True})
    mdp = rm.MDP(ending.layout, ending.outcomes._replace(terminated=np.zeros(2, dtype=bool)), initial="start")
    criterion = rm.FiniteHorizon(1, terminal={"won": 5})
    possible = {"table": table, "model": mdp}.get(declaration)
    certificate = rm.certify(rm.sample(mdp, 10**6, seed=0), ball, criterion, reward_range=(0, 0), possible=possible)
    assert_covers(certificate, mdp)
    assert certificate.initial_bounds[0] > 1


@pytest.mark.parametrize("possible", [None, ENDING_LOG])
def test_certify_rejects_terminal_value_that_is_never_paid(possible):
    data = rm.Observations.from_table(ENDING_LOG, terminal="down")
    with pytest.raises(ValueError, match="'down'.*never be paid"):
        rm.certify(data, rm.KL(0.1), rm.FiniteHorizon(3, terminal={"down": 1}), reward_range=(0, 1), possible=possible)
