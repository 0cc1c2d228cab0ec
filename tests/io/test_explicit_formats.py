"""The files of Storm and PRISM."""

import gzip
import io
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import robustmdp as rm
from tests.reference.intervals import sample_interval_table
from tests.reference.models import build_mdp, for_each_nature, sample_ragged_mdp

DRN = """\
// A link that loses messages
@type: MDP
@value_type: double-interval
@parameters

@reward_models
time energy
@nr_states
3
@nr_choices
4
@model
state 0 [1, 0] init
//[x=0]
\taction send [0.5, 2]
\t\t0 : [0.1, 0.3]
\t\t1 : [0.6, 0.9]
\t\t2 : [0, 0.125]
\taction quit [0, [3, 3]]
\t\t2 : 1
state 1 done "got through" [0, 0]
\taction wait
\t\t1 : [1, 1]
state 2 [1/4, 0] done
\taction wait [0, 0]
\t\t2 : [1, 1]
"""
PRISM = {
    "tra": """\
# Transitions (IMDP)
3 4 6
0 0 0 [0.1,0.3] send
0 0 1 [0.6,0.9] send
0 0 2 [0,0.125] send
0 1 2 1 quit
1 0 1 [1,1] wait
2 0 2 [1,1] wait
""",
    "lab": '# Labels\n0="init" 1="done" 2="got through"\n0: 0\n1: 1 2\n2: 1\n',
    "sta": "(x)\n0:(0)\n1:(1)\n2:(2)\n",
    "srew": '# Reward structure "time"\n3 2\n0 1\n2 1/4\n',
    "trew": "3 4 3\n0 0 0 0.5\n0 0 1 0.5\n0 0 2 0.5\n",
}
EXPECTED_LINES = [
    [0, "send", 0, 0.1, 0.3, 1.5],
    [0, "send", 1, 0.6, 0.9, 1.5],
    [0, "send", 2, 0, 0.125, 1.5],
    [0, "quit", 2, 1, 1, 1],
    [1, "wait", 1, 1, 1, 0],
    [2, "wait", 2, 1, 1, 0.25],
]
EXPECTED_SETS = {"init": {0}, "done": {1, 2}, "got through": {1}}
FUZZ_TOKENS = [*'[],:"@#/-.e() \n\0é', "", "0", "1", "7", "1e999", "nan", "1/0", "9" * 17, "9" * 5000, "state", "[0,1]"]


def read_drn_text(text, **options):
    return rm.read_drn(io.StringIO(text), **options)


def read_prism_texts(texts):
    files = {extension: io.StringIO(text) for extension, text in texts.items()}
    for extension, file in files.items():
        file.name = f"link.{extension}"
    cost = [files[extension] for extension in ("srew", "trew") if extension in files]
    return rm.read_prism(files["tra"], cost=cost, lab_path=files.get("lab"), sta_path=files.get("sta"))


def build_plain_drn(body, state_count=1, reward_models=""):
    return f"@type: DTMC\n@reward_models\n{reward_models}\n@nr_states\n{state_count}\n@model\n{body}"


def assert_is_link(mdp):
    frame = mdp.to_frame()
    assert frame[["state", "action", "next_state", "lower", "upper", "cost"]].values.tolist() == EXPECTED_LINES
    assert mdp.state_sets == EXPECTED_SETS
    assert mdp.initial.tolist() == [1, 0, 0]
    assert not mdp.has_nominal
    assert not mdp.arrival_rewards


@pytest.mark.parametrize(
    "source",
    [
        lambda: io.StringIO(DRN),
        lambda: io.BytesIO(gzip.compress(DRN.encode())),
        lambda: io.BytesIO(DRN.replace("\n", " \r\n\r\n").replace("\t", "  ").encode("utf-8-sig")),
    ],
    ids=["text", "gzip", "Windows"],
)
def test_read_drn_reads_bounds_labels_and_rewards(source):
    assert_is_link(rm.read_drn(source(), cost="time"))


def test_read_drn_selects_reward_model():
    assert read_drn_text(DRN, reward="energy").to_frame().reward.tolist() == [2, 2, 2, 3, 0, 0]
    assert read_drn_text(DRN).reward_range == (0, 0)
    with pytest.raises(ValueError, match="cost='fuel' is not a reward model of the file, which names 'time', 'energy'"):
        read_drn_text(DRN, cost="fuel")
    with pytest.raises(ValueError, match="not both"):
        read_drn_text(DRN, reward="time", cost="energy")


@pytest.mark.parametrize(
    ("names", "rewards", "expected"), [(" ", "[5]", 5), ("a  ", "[4, 5]", 5), (" a ", "[4, 5]", 4)]
)
def test_read_drn_selects_reward_model_without_name(names, rewards, expected):
    text = build_plain_drn(f"state 0 {rewards}\naction 0\n0 : 1", reward_models=names)
    assert read_drn_text(text, reward="").reward_range == (expected, expected)


def test_read_drn_reads_plain_chain_with_fractions_and_repeated_successor():
    mdp = read_drn_text(build_plain_drn("state 0\naction 0\n1 : 1/4\n0 : 1/2\n1 : .25\nstate 1\naction 0\n0 : 1", 2))
    assert mdp.bounds is None
    assert mdp.to_frame().probability.tolist() == [0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["__NOLABEL__", "__NOLABEL__"], (0, 1)),
        (["go", "__NOLABEL__"], ("go", "1")),
        (["go", "stay", "go"], ("go#0", "stay", "go#2")),
        (["1", "1.0"], ("1#0", "1.0#1")),
        (["a", "a", "a#0"], ("a#0", "a#1", "a#0#2")),
    ],
)
def test_read_drn_keeps_choices_of_state_apart(names, expected):
    mdp = read_drn_text(build_plain_drn("state 0\n" + "".join(f"action {name}\n0 : 1\n" for name in names)))
    assert mdp.actions == expected
    assert len(mdp.pairs) == len(names)


def test_read_drn_does_not_guess_among_initial_states():
    text = DRN.replace("[1/4, 0] done", "[1/4, 0] init")
    assert read_drn_text(text).initial is None
    assert read_drn_text(text, initial=2).initial.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@type: MDP", "@type: CTMC", "line 2 .* only an MDP or a DTMC"),
        ("@type: MDP", "state,action", "line 2 .* expected a section"),
        ("@type: MDP", "", "line 12 .* no @type"),
        ("@parameters\n", "@parameters\np q", "line 5 .* has parameters"),
        ("@parameters", "@nr_choices", "line 10 .* unknown or repeated"),
        ("\n3\n", "\nthree\n", "line 9 .* whole number"),
        ("\n3\n", "\n4\n", "line 9 .* declares 4 states, but the file has 3"),
        ("\n4\n", "\n5\n", "line 11 .* declares 5 choices, but the file has 4"),
        ("\n3\n", "\n1000000000\n", "line 9 .* above the limit"),
        ("\n4\n", "\n1000000000\n", "line 11 .* above the limit"),
        ("state 1 ", "state 2 ", "line 21 .* expected state 1"),
        ("2 : 1\n", "3 : 1\n", "line 20 .* no state 3"),
        ("\t\t2 : 1\n", "", "line 20 .* expected a transition"),
        ("\taction wait\n", "", "line 22 .* expected an action"),
        ("\t\t2 : [1, 1]\n", "", "line 25 .* ends before the transition"),
        ("[0.6, 0.9]", "[0.6, 0.9", "line 17 .* expected a transition"),
        ("[0.6, 0.9]", "[0.6, 1e999]", "line 17 .* not a finite number"),
        ("[0.6, 0.9]", "[0.9, 0.6]", r"line 17 .* \(state 0, action 'send'\): .* are empty"),
        ("[0.6, 0.9]", "[0.1, 0.2]", r"line 16 .* \(state 0, action 'send'\): .* upper bounds sum to 0.625"),
        ("[0.5, 2]", "[0.5]", "line 15 .* has 1 rewards"),
        ("[0.5, 2]", "[[0.5, 1], 2]", "line 15 .* must be one number"),
        ("[0.5, 2]", "[0.5, 2] [1, 1]", "line 15 .* one list of rewards"),
        ("action send", "action send it", "line 15 .* one name"),
    ],
)
def test_read_drn_names_line_of_defect(old, new, message):
    assert DRN.count(old) == 1
    with pytest.raises(ValueError, match=message):
        read_drn_text(DRN.replace(old, new), cost="time")


@pytest.mark.parametrize(
    ("lines", "message"), [("0 : 0.9", "line 9 .* sum to 0.9"), ("0 : 2\n0 : -1", "line 10 .* neg")]
)
def test_read_drn_rejects_invalid_probabilities(lines, message):
    with pytest.raises(ValueError, match=message):
        read_drn_text(build_plain_drn(f"state 0\naction 0\n{lines}"))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_read_prism_finds_files_beside_transitions(suffix, tmp_path):
    paths = {extension: tmp_path / f"link.v1.{extension}{suffix}" for extension in PRISM}
    for extension, text in PRISM.items():
        paths[extension].write_bytes(gzip.compress(text.encode()) if suffix else text.encode())
    assert_is_link(rm.read_prism(paths["tra"], cost=[paths["srew"], paths["trew"]]))
    assert rm.read_prism(paths["tra"], paths["srew"]).to_frame().reward.tolist() == [1, 1, 1, 1, 0, 0.25]


def test_read_prism_needs_only_transitions():
    mdp = read_prism_texts({"tra": PRISM["tra"]})
    assert (mdp.states, mdp.state_sets, mdp.initial) == ((0, 1, 2), {}, None)


@pytest.mark.parametrize(
    ("text", "start", "goal"),
    [("(x)\n0:(7)\n1:(-2)\n2:(3)", 7, -2), ("(x,b)\n0:(0,false)\n1:(0,true)\n2:(-1,true)", (0, False), (0, True))],
)
def test_read_prism_labels_states_by_their_variables(text, start, goal):
    mdp = read_prism_texts(PRISM | {"sta": text})
    assert mdp.initial[mdp.states.index(start)] == 1
    assert mdp.state_sets["got through"] == {mdp.states[mdp.states.index(goal)]}
    plan = rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(1))
    assert plan.values[0, [mdp.states.index(start), mdp.states.index(goal)]].tolist() == [1, 0]


def test_read_prism_reads_unordered_chain_with_deadlock():
    mdp = read_prism_texts({"tra": "3 3\n1 0 1 a\n0 2 0.75 b\n0 1 0.25 a", "trew": "3 1\n0 2 8", "srew": "3 1\n2 1"})
    assert mdp.to_frame().values.tolist() == [[0, 0, 1, 0.25, 0], [0, 0, 2, 0.75, 8], [1, 0, 0, 1, 0], [2, 0, 2, 1, 1]]
    assert mdp.arrival_rewards


@pytest.mark.parametrize(
    ("extension", "old", "new", "message"),
    [
        ("tra", "3 4 6", "mdp", "line 2 of link.tra: expected the numbers"),
        ("tra", "3 4 6", "3 4 7", "line 2 of link.tra: .* declares 7 transitions"),
        ("tra", "3 4 6", "3 5 6", "line 2 of link.tra: .* declares 5 choices"),
        ("tra", "3 4 6", "3 4 1000000000", "line 2 of link.tra: .* above the limit"),
        ("tra", "3 4 6", "1000000000 4 6", "line 2 of link.tra: .* above the limit"),
        ("tra", "0 1 2 1", "0 1 3 1", "line 6 of link.tra: there is no state 3"),
        ("tra", "0 1 2 1", "0 4 2 1", "line 6 of link.tra: there is no choice 4"),
        ("tra", "0 1 2 1", "0 2 1", "line 6 of link.tra: expected a transition"),
        ("tra", "0.9] send", "0.9] quit", "line 4 of link.tra: the action's name differs"),
        ("tra", "[0.1,0.3]", "[0.5,0.5]", r"line 3 of link.tra \(state 0, action 'send'\): .* sum to 1.1"),
        ("lab", '1="done"', '0="done"', "line 2 of link.lab: two labels"),
        ("lab", "2: 1", "2: 5", "line 5 of link.lab: .* no label 5"),
        ("lab", "2: 1", "3: 1", "line 5 of link.lab: there is no state 3"),
        ("sta", "2:(2)", "2:(1)", "line 4 of link.sta: an earlier state"),
        ("sta", "2:(2)", "2:(2,2)", "line 4 of link.sta: expected state 2"),
        ("sta", "2:(2)", "", "line 3 of link.sta: .* after 2 of the model's 3"),
        ("srew", "3 2", "4 2", "line 2 of link.srew: .* differ from link.tra"),
        ("srew", "2 1/4", "0 1/4", "line 4 of link.srew: an earlier line"),
        ("trew", "3 4 3", "3 4 4", "line 1 of link.trew: .* declares 4 rewards"),
        ("trew", "0 0 1 0.5", "0 1 1 0.5", "line 3 of link.trew: there is no such transition"),
        ("trew", "0 0 1 0.5", "1 1 1 0.5", "line 3 of link.trew: there is no such transition"),
    ],
)
def test_read_prism_names_line_of_defect(extension, old, new, message):
    assert PRISM[extension].count(old) == 1
    with pytest.raises(ValueError, match=message):
        read_prism_texts(PRISM | {extension: PRISM[extension].replace(old, new)})


def mutate_text(rng, text):
    """Replace, insert, repeat or move a few tokens or lines, or cut the text short."""
    for _ in range(rng.integers(1, 4)):
        parts = text.splitlines(keepends=True) if rng.random() < 0.3 else re.findall(r"\w+|\W", text)
        if not parts:
            break
        index, other = rng.integers(len(parts), size=2)
        token = FUZZ_TOKENS[rng.integers(len(FUZZ_TOKENS))]
        replacements = [token, token + parts[index], parts[other], 2 * parts[index], ""]
        parts[index] = replacements[rng.integers(len(replacements))]
        text = "".join(parts[:other] if rng.random() < 0.05 else parts)
    return text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extension", ["drn", *PRISM])
def test_mutated_file_gives_solvable_model_or_error_with_line(extension, monkeypatch):
    monkeypatch.setenv("ROBUSTMDP_MEMORY_GB", "0.01")
    rng = np.random.default_rng(0)
    accepted_count = 0
    for _ in range(1500):
        text = mutate_text(rng, DRN if extension == "drn" else PRISM[extension])
        try:
            mdp = (
                read_drn_text(text, cost="time") if extension == "drn" else read_prism_texts(PRISM | {extension: text})
            )
        except ValueError as error:
            assert re.match(r"line [1-9][0-9]* of |cost='time' is not", str(error)), text
            assert len(str(error)) < 400, text
            continue
        accepted_count += 1
        worst, best = (rm.solve(mdp, rm.Intervals(), rm.FiniteHorizon(2), nature=name) for name in ("worst", "best"))
        rounding_error = 1e-12 * max(map(abs, mdp.reward_range))
        assert (best.values <= worst.values + rounding_error).all(), text
    assert 0 < accepted_count < 1500


@pytest.mark.parametrize("name", ["link.drn", "link.drn.gz"])
def test_to_drn_round_trip_keeps_bounds_labels_and_costs(name, tmp_path):
    read_drn_text(DRN, cost="time").to_drn(tmp_path / name)
    assert_is_link(rm.read_drn(tmp_path / name, cost="cost"))
    assert (tmp_path / name).read_bytes().startswith(b"@type") == (name == "link.drn")


def test_to_drn_round_trip_keeps_every_digit(tmp_path):
    mdp = rm.problems.random_sparse(20, 3, 4, seed=0)
    mdp.to_drn(tmp_path / "model.drn")
    assert rm.read_drn(tmp_path / "model.drn", "reward").to_frame().equals(mdp.to_frame())


def test_to_drn_replaces_termination_by_absorbing_states(tmp_path):
    lines = [("a", "go on", "a", 0.5, 1, False), ("a", "go on", "a", 0.25, 1, True), ("a", "go on", "z", 0.25, 1, True)]
    model = build_mdp(lines)
    rm.MDP(model.layout, model.listed, "a", state_sets={"home": ["a"]}).to_drn(tmp_path / "model.drn")
    mdp = rm.read_drn(tmp_path / "model.drn", "reward")
    assert mdp.state_sets == {"home": {0, 2}, "init": {0}}
    assert rm.solve(mdp, rm.KL(0), rm.FiniteHorizon(3)).values[0].tolist() == [1.75, 0, 0]


@for_each_nature
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ball", [rm.Intervals(), rm.KL(0.1)], ids=repr)
def test_to_drn_split_rewards_keeps_total_reward(ball, seed, nature, tmp_path):
    """Each move raises the state, so that every episode is shorter than the horizon."""
    table = sample_interval_table(seed) if ball == rm.Intervals() else sample_ragged_mdp(seed, 6, 0.2).to_frame()
    table["next_state"] = np.minimum(table.state + 1 + table.next_state // 3, 6)
    mdp = rm.MDP.from_table(table, terminal=6)
    with pytest.raises(ValueError, match="state .*, action .*: the outcomes have different rewards"):
        mdp.to_drn(tmp_path / "model.drn")
    assert list(tmp_path.iterdir()) == []
    mdp.to_drn(tmp_path / "model.drn", split_rewards=True)
    copy = rm.read_drn(tmp_path / "model.drn", "reward")
    expected = rm.solve(mdp, ball, rm.FiniteHorizon(20), nature=nature).values[0]
    assert_allclose(rm.solve(copy, ball, rm.FiniteHorizon(20), nature=nature).values[0, :7], expected, atol=1e-12)


def test_to_drn_rejects_model_that_depends_on_step(tmp_path):
    with pytest.raises(ValueError, match="depends on the step"):
        rm.MDP.from_arrays(np.ones((2, 1, 1, 1)), np.ones((2, 1, 1))).to_drn(tmp_path / "model.drn")


def test_state_sets_survive_pickle_and_worst_case_model():
    mdp = read_drn_text(DRN)
    mdp.state_sets.clear()
    assert pickle.loads(pickle.dumps(mdp)).state_sets == EXPECTED_SETS
    assert rm.solve(mdp, rm.Intervals(), rm.Discounted(0.5)).worst_case_model.state_sets == EXPECTED_SETS
