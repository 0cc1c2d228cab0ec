"""Labels of a log that may be one label written in two ways."""

import io

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm

SIMILAR_LABELS = [("go", "Go"), ("go", "go."), ("go", "GO."), ("7", "007"), ("0.5", "0.50"), ("straße", "STRASSE")]


def read_as_file(table, **options):
    return rm.read_log(io.StringIO(pd.DataFrame(table).to_csv(index=False)), **options)


for_each_reader = pytest.mark.parametrize("read", [rm.Observations.from_table, read_as_file])


def build_log(column, labels):
    state = labels[0] if column == "next_state" else "a"
    return {"state": state, "action": "run", "next_state": state, "reward": [1, 2]} | {column: list(labels)}


@for_each_reader
@pytest.mark.parametrize("labels", SIMILAR_LABELS)
@pytest.mark.parametrize(("column", "noun"), [("state", "state"), ("next_state", "state"), ("action", "action")])
def test_log_rejects_similar_labels(read, labels, column, noun):
    with pytest.raises(ValueError, match=f"data row 2 .*{noun}s {labels[0]!r} and {labels[1]!r} .* in {noun}s="):
        read(build_log(column, labels))


@pytest.mark.parametrize("label", ["go ", "g\N{ZERO WIDTH SPACE}o"])
def test_from_table_rejects_labels_that_differ_in_invisible_characters(label):
    with pytest.raises(ValueError, match="written in two ways"):
        rm.Observations.from_table(build_log("action", ["go", label]))


@for_each_reader
def test_log_keeps_declared_similar_labels_apart(read):
    log = {"state": ["aa", "Aa"], "action": ["go", "Go"], "next_state": "aa", "reward": 1}
    for data in (
        read(log, states=["aa", "Aa"], actions=iter(["go", "Go"])),
        read(log, states=["aa", "Aa"], actions={"aa": "go", "Aa": ["Go"]}),
        read(log | {"distinct_labels": True}),
    ):
        assert (data.states, data.actions) == (("aa", "Aa"), ("go", "Go"))
    with pytest.raises(ValueError, match="'go' and 'Go'"):
        read(log, states=["aa", "Aa"], actions=["go"])


def test_exported_logs_with_similar_labels_are_read_without_options(tmp_path):
    table = {"state": ["aa", "Aa"], "action": "go", "next_state": ["Aa", "aa"], "probability": 1, "reward": [1, 0]}
    log = rm.simulate(rm.MDP.from_table(table, initial="aa"), [0, 0], horizon=3).to_frame()
    data = rm.Observations.from_table(log)
    data.to_csv(tmp_path / "log.csv")
    copies = read_as_file(log), rm.Observations.from_table(data.to_frame()), rm.read_log(tmp_path / "log.csv")
    for copy in (data, *copies):
        assert dict(zip(copy.pairs, copy.counts, strict=True)) == {("aa", "go"): 2, ("Aa", "go"): 1}


@for_each_reader
def test_log_rejects_integer_label_that_shift_rounded(read):
    log = pd.DataFrame({"state": [2**60 + 1, 2**60 + 513, 2**60 + 1], "action": 0, "reward": 1})
    with pytest.raises(ValueError, match="rounded to floating point"):
        read(log.assign(next_state=log.state.shift(-1)).dropna())
    data = read(log.assign(next_state=log.state.astype("Int64").shift(-1)).dropna())
    assert data.states == (2**60 + 1, 2**60 + 513)


@for_each_reader
def test_log_matches_single_precision_labels_by_their_digits(read):
    log = {"state": np.float32([0.1, 0.2]), "action": 0, "next_state": [0.2, 0.1], "reward": 1}
    data = read(log, initial=np.float32(0.2))
    assert data.states == ("0.1", "0.2")
    assert data.initial.tolist() == [0, 1]
