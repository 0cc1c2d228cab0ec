"""Episode boundaries and observed starts."""

import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustmdp as rm
from robustmdp.model import EpisodeIndex

LOG = pd.DataFrame(
    {
        "episode": ["x", "x", "x", "y", "y", "z"],
        "time": [0, 1, 2, 0, 1, 0],
        "state": [5, 3, 4, 5, 4, 4],
        "action": "go",
        "next_state": [3, 4, 3, 4, 5, 3],
        "reward": 1,
    }
)
START = [0, 1 / 3, 2 / 3]


def list_episodes(data):
    transitions = list(data.to_frame()[["state", "action", "next_state", "reward"]].itertuples(index=False, name=None))
    episodes = np.split(data.episodes.entries, data.episodes.indptr[1:-1])
    return [tuple(transitions[entry] for entry in entries) for entries in episodes]


@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 12))
@settings(derandomize=True, deadline=None, database=None, max_examples=25)
def test_episodes_match_simulation_after_shuffling(seed, horizon, episode_count):
    mdp = rm.problems.frozen_lake(initial={0: 0.5, 9: 0.5})
    episodes = rm.simulate(mdp, np.full((16, 4), 0.25), horizon=horizon, episodes=episode_count, seed=seed)
    log = episodes.to_frame()
    data = rm.Observations.from_table(log.sample(frac=1, random_state=seed))
    columns = ["state", "action", "next_state", "reward"]
    expected = [tuple(lines[columns].itertuples(index=False, name=None)) for _, lines in log.groupby("episode")]
    assert Counter(list_episodes(data)) == Counter(expected)
    assert data.initial == pytest.approx([np.mean(episodes.states[:, 0] == state) for state in data.states])


@pytest.mark.parametrize(
    "log",
    [
        LOG,
        LOG[::-1],
        LOG.sort_values("time").drop(columns="time"),
        LOG.rename(columns={"episode": "Episode ID", "time": "step"})[::-1],
        LOG.assign(time=range(6))[::-1],
        LOG.assign(time=pd.date_range("2020", periods=6))[::-1],
        LOG.assign(time="morning", count=1),
    ],
    ids=["ordered", "reversed", "interleaved", "steps", "one clock", "dates", "text time"],
)
def test_log_gives_observed_start(log):
    for data in (rm.Observations.from_table(log), rm.read_log(io.StringIO(log.to_csv()))):
        assert data.initial == pytest.approx(START)
        assert sorted(np.diff(data.episodes.indptr)) == [1, 2, 3]


@pytest.mark.parametrize(
    "log",
    [
        LOG.drop(columns="episode"),
        LOG.drop(index=0),
        LOG.drop(index=0).rename(columns={"time": "step"}),
        LOG.drop(index=1),
        LOG[::-1].drop(columns="time"),
        LOG.assign(terminated=LOG.index == 0),
        LOG.assign(count=2),
    ],
    ids=["no episodes", "no beginning", "no step 0", "gap", "reversed", "continues after end", "counts"],
)
def test_log_without_whole_episodes_gives_no_start(log):
    with pytest.raises(ValueError, match="initial=.*every episode is a path"):
        rm.Observations.from_table(log).require_initial()


def test_initial_overrides_observed_start():
    data = rm.Observations.from_table(LOG, initial=3)
    assert data.initial.tolist() == [1, 0, 0]
    assert data.episodes.episode_count == 3


def test_observed_start_survives_to_frame_and_estimate():
    data = rm.Observations.from_table(LOG)
    assert rm.Observations.from_table(data.to_frame()).initial == pytest.approx(START)
    assert data.estimate().initial == pytest.approx(START)


def test_log_rejects_missing_episode():
    log = LOG.assign(episode=LOG.episode.mask(LOG.index == 1))
    with pytest.raises(ValueError, match="data row 2.*episode is missing"):
        rm.read_log(io.StringIO(log.to_csv()))


def test_observations_validate_episodes():
    data = rm.Observations.from_table(LOG)
    indptr, entries = data.episodes
    assert rm.Observations(data.layout, data.seen, episodes=data.episodes).initial == pytest.approx(START)
    with pytest.raises(ValueError, match="episodes.indptr"):
        rm.Observations(data.layout, data.seen, episodes=EpisodeIndex(indptr[:-1], entries))
    with pytest.raises(ValueError, match="episodes.entries"):
        rm.Observations(data.layout, data.seen, episodes=EpisodeIndex(indptr, 0 * entries))
