"""A key changes with everything that can change a run, and with nothing else."""

import copy
import functools
import os
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robustmdp as rm
from robustmdp.sweeps import keys
from robustmdp.sweeps.keys import compute_hash

# As in a notebook, this code has no file.
NOTEBOOK_SOURCE = '''
import functools, logging, math, re
from dataclasses import dataclass, field
import numba, numpy as np

RATE, UNUSED, PATTERN, LOG = 0.5, 1, re.compile("a"), logging.getLogger("mine")
TABLE, NAMES = np.arange(2000.0), {"red", "green", "blue"}

@functools.cache
def cached(n):
    return n + 11

@numba.njit
def compiled(n):
    return n * 12

def closure(weight):
    return lambda n, power=13: weight * n**power

def recursive(n):
    """A docstring."""
    return recursive(n - 1) if n else 14  # A comment.

class Base:
    floor = 15
    def inherited(self):
        return [x + 16 for x in range(2)]

@dataclass
class CustomLearner(Base):
    """Another docstring."""
    scale: float = 17
    rule: object = closure(18)
    history: list = field(default_factory=list)

    @property
    def size(self):
        return np.sum(TABLE, axis=None) + 19

    @staticmethod
    def static():
        return math.sqrt(20), PATTERN, LOG, NAMES

    def start(self, task, rng):
        return super().inherited(), RATE * cached(1) * compiled(1) * recursive(1)
'''


def define_learner(source):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope["CustomLearner"]()


@pytest.mark.parametrize(
    ("old", "new"),
    [(f"{n}", f"{n}0") for n in range(11, 20)]
    + [("(20)", "(21)"), ("0.5", "0.6"), ("2000.0", "2001.0"), ("sqrt", "log"), ("axis=", "dtype="), ("red", "pink")]
    + [("n + 11", "n - 11"), ('"a"', '"b"')],
)
def test_hash_changes_with_any_reachable_edit(old, new):
    assert compute_hash(define_learner(NOTEBOOK_SOURCE.replace(old, new))) != compute_hash(
        define_learner(NOTEBOOK_SOURCE)
    )


@pytest.mark.parametrize(
    ("old", "new"), [("docstring", "text"), ("A comment", "Words"), ("0.5, 1", "0.5, 2"), ("\nclass", "\n\n\nclass")]
)
def test_hash_ignores_comments_docstrings_and_unreachable_code(old, new):
    assert compute_hash(define_learner(NOTEBOOK_SOURCE.replace(old, new))) == compute_hash(
        define_learner(NOTEBOOK_SOURCE)
    )


def test_hash_ignores_annotations_and_copying():
    source = "class CustomLearner:\n scale: {} = 1\n def start(self, task: Unknown): return self.scale"
    learner = define_learner(source.format("float"))
    copy.copy(learner)
    assert compute_hash(learner) == compute_hash(define_learner("\n" + source.format("Undefined")))


def test_hash_is_equal_in_another_process():
    script = NOTEBOOK_SOURCE + "from robustmdp.sweeps.keys import compute_hash; print(compute_hash(CustomLearner()))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == compute_hash(define_learner(NOTEBOOK_SOURCE))


@pytest.mark.parametrize(
    "body",
    ["return helpers.bonus()", "return getattr(helpers, 'bonus')()", "from helpers import bonus; return bonus()"],
)
def test_hash_follows_user_module(body, monkeypatch):
    hashes = set()
    for value in (1, 2, 1):
        helpers = types.ModuleType("helpers")
        exec(f"def bonus(): return {value}", vars(helpers))
        monkeypatch.setitem(sys.modules, "helpers", helpers)
        hashes.add(compute_hash(define_learner(f"import helpers\nclass CustomLearner:\n def start(self): {body}")))
    assert len(hashes) == 2


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in Python 3.15")
@pytest.mark.parametrize(
    ("line", "call"), [("import helpers", "helpers.bonus"), ("from helpers import bonus", "bonus")]
)
def test_hash_follows_lazy_import_before_and_after_first_use(line, call, monkeypatch, tmp_path):
    hashes = set()
    for value in (1, 2, 1):
        directory = Path(tempfile.mkdtemp(dir=tmp_path))
        (directory / "helpers.py").write_text(f"def bonus(): return {value}")
        monkeypatch.syspath_prepend(directory)
        learner = define_learner(f"lazy {line}\nclass CustomLearner:\n def start(self): return {call}()")
        hashes.add(compute_hash(learner))
        assert learner.start() == value
        hashes.add(compute_hash(learner))
        del sys.modules["helpers"]
    assert len(hashes) == 2


def test_hash_distinguishes_models_balls_and_settings():
    base = rm.problems.gambler(4)
    table = base.to_frame()
    values = [
        base,
        rm.problems.gambler(4, 0.6 + 1e-12),
        rm.problems.gambler(4, initial=1),
        rm.MDP(base.layout, base.listed, base.initial, sign=-1),
        rm.MDP(base.layout, base.listed, base.initial, reward_noise=0.1),
        rm.MDP(base.layout, base.listed, base.initial, arrival_rewards=False),
        rm.MDP.from_table(table.assign(reward=2 * table.reward), initial=2),
        rm.MDP.from_table(table.assign(action=table.action + 1), initial=2),
        *(rm.KL(0.1), rm.KL(0.2), rm.KL(np.full(7, 0.1)), rm.ChiSquared(0.1), rm.CressieRead(0.1, 3)),
        *(rm.CressieRead(0.1, 4), rm.L1(0.1), rm.L1(0.1, support="all")),
        *(rm.RVI(1), rm.RVI(2), rm.RVI(1, pooled=True), rm.RVI(1, delta=0.1), rm.OPROVI(1)),
    ]
    assert len(set(map(compute_hash, values))) == len(values)


def test_hash_distinguishes_wrapper_from_wrapped_function():
    def wrap_function(factor):
        return functools.wraps(rm.solve)(lambda: factor)

    def wrap_partial(factor):
        return functools.update_wrapper(functools.partial(max, factor), max)

    for build_wrapper in wrap_function, wrap_partial:
        assert compute_hash(build_wrapper(1)) == compute_hash(build_wrapper(1)) != compute_hash(build_wrapper(2))


def test_hash_includes_divergence_function():
    def build_ball(weight):
        return rm.FDivergence(0.1, lambda t: weight * (t - 1) ** 2)

    used = build_ball(1)
    assert used.worst_case([0.5, 0.5], [0, 1]).value < 0.5
    assert compute_hash(used) == compute_hash(build_ball(1)) != compute_hash(build_ball(2))


def test_hash_includes_function_of_ball():
    def build_ball(weight):
        return rm.Ball.from_function(lambda p, v: (1 - weight) * p + weight * (np.arange(len(p)) == v.argmin()))

    used = build_ball(0.5)
    assert used.worst_case([0.5, 0.5], [0, 1]).value == pytest.approx(0.25)
    assert compute_hash(used) == compute_hash(build_ball(0.5)) != compute_hash(build_ball(0.4))


@pytest.mark.parametrize("convert", [dict, pd.Series])
def test_hash_includes_labels_of_radii(convert):
    def build_ball(first_pair, second_pair):
        return rm.KL(convert({first_pair: 0.1, second_pair: 0.2}))

    used = build_ball((0, 0), (0, 1))
    used.bind(rm.problems.random_sparse(1, 2, 1, seed=0))
    assert compute_hash(used) == compute_hash(build_ball((0, 0), (0, 1))) != compute_hash(build_ball((0, 1), (0, 0)))


def test_hash_of_model_is_unchanged_by_use():
    mdp = rm.problems.gambler(4)
    assert mdp.pairs and mdp.terminates and mdp.states.get_index(1, "state") == 1
    assert compute_hash(mdp) == compute_hash(rm.problems.gambler(4))


COMPILED_SOURCE = """
import numba, numba.extending

@numba.vectorize
def vectorized(x):
    return x + 21

@numba.cfunc("float64(float64)")
def callback(x):
    return x + 22

@numba.extending.intrinsic
def identity(typing_context, x):
    return x(x), lambda context, builder, signature, values: values[23 - 23]

@numba.njit(fastmath=False)
def compiled(x):
    return identity(x) + callback(x)

class CustomLearner:
    def start(self):
        return vectorized(1.0) + compiled(1.0)
"""


def test_hash_of_compiled_functions_depends_only_on_their_definitions():
    learner = define_learner(COMPILED_SOURCE)
    expected = compute_hash(learner)
    assert learner.start() == 46
    assert compute_hash(learner) == expected
    assert compute_hash(define_learner(COMPILED_SOURCE)) == expected
    for old, new in [("21", "0"), ("22", "0"), ("23 - 23", "-1"), ("False", "True")]:
        assert compute_hash(define_learner(COMPILED_SOURCE.replace(old, new))) != expected


class Node:
    def __init__(self, number):
        self.number = number


def test_hash_of_set_is_independent_of_addresses():
    def build_complete_graph(numbers):
        nodes = {Node(number) for number in numbers}
        for node in nodes:
            node.neighbours = nodes - {node}
        return nodes

    graphs = [build_complete_graph(np.random.default_rng(seed).permutation(12).tolist()) for seed in range(3)]
    assert len(set(map(compute_hash, graphs))) == 1
    assert compute_hash(build_complete_graph(range(1, 13))) != compute_hash(graphs[0])


def test_hash_rejects_unpicklable_value():
    with pytest.raises(ValueError, match="lock"):
        compute_hash(types.SimpleNamespace(guard=threading.Lock()))


def test_build_hash_follows_code_but_not_comments(monkeypatch):
    def compute_build_hash(source):
        monkeypatch.setattr(keys, "_LIBRARY_SOURCES", [source])
        return keys.compute_build_hash.__wrapped__()

    expected = compute_build_hash(b'"""Old."""\ndef f():\n    """Old."""\n    return 1')
    assert (
        compute_build_hash(b'"""A module."""\ndef f():\n    """One,\n    at length."""\n    return 1  # Always.')
        == expected
    )
    assert compute_build_hash(b'"""Old."""\ndef f():\n    """Old."""\n    return 2') != expected
