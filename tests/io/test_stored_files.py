"""Files written by version 0.1 must always open. `expected.json` describes the objects that wrote them."""

import json
from pathlib import Path

import pytest

import robustmdp as rm

DIRECTORY = Path(__file__).parent / "version_0_1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text(encoding="utf-8"))
# The table of a log now says if labels as similar as "7" and "7.0" are distinct.
EXPECTED["log_number_like_text.csv"]["table"]["distinct_labels"] = [True] * 4
# Version 0.1 left out the start if it was the lowest integer label, which is 3 in these files.
IMPLICIT_START_FILES = ["model_integer_implicit_start.csv", "log_integer_implicit_start.csv"]


def describe_problem(problem):
    description = {
        "states": list(problem.states),
        "actions": list(problem.actions),
        "pairs": list(map(list, problem.pairs)),
        "initial": None if problem.initial is None else problem.initial.tolist(),
        "table": problem.to_frame().to_dict("list"),
    }
    if isinstance(problem, rm.MDP):
        return description | {"reward_noise": problem.reward_noise.tolist()}
    return description | {"closed": problem.closed, "may_end": problem.may_end, "averaged": problem.averaged}


def read_problem(path, **options):
    return rm.read_csv(path, **options) if path.name.startswith("model") else rm.read_log(path, **options)


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_file_opens_whole(name, tmp_path):
    problem = read_problem(DIRECTORY / name, initial=3 if name in IMPLICIT_START_FILES else None)
    assert describe_problem(problem) == EXPECTED[name]
    problem.to_csv(tmp_path / name)
    assert describe_problem(read_problem(tmp_path / name)) == EXPECTED[name]


@pytest.mark.parametrize("name", IMPLICIT_START_FILES)
def test_stored_file_without_start_names_initial_to_pass(name):
    problem = read_problem(DIRECTORY / name)
    assert describe_problem(problem) == EXPECTED[name] | {"initial": None}
    mdp = problem if isinstance(problem, rm.MDP) else problem.estimate()
    with pytest.raises(ValueError, match="initial=3, which is the start of a file that robustmdp 0.1 wrote"):
        _ = rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(1)).initial_value


def test_stored_log_without_start_names_initial_for_certificate():
    data = rm.read_log(DIRECTORY / "log_integer_implicit_start.csv")
    with pytest.raises(ValueError, match="initial=3"):
        _ = rm.certify(data, rm.KL(0), rm.FiniteHorizon(1), reward_range=(-9, 9)).initial_bounds


def test_stored_log_keeps_similar_labels_apart_through_frame():
    data = rm.read_log(DIRECTORY / "log_number_like_text.csv")
    assert rm.Observations.from_table(data.to_frame()).states == ("7", "7.0", "2.0", "(0, 1)")
