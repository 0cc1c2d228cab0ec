"""The library installs by itself, and works away from the checkout."""

import shutil
import subprocess
import sys

import pytest

from support.results import ROOT

NEWEST_PYTHON = shutil.which("python3.15") or sys.executable
SOLVE_SCRIPT = """
import importlib.util, sys
import robustmdp as rm

assert rm.__file__.startswith(sys.prefix), rm.__file__
for name in ("cvxpy", "jupyter_book", "matplotlib", "support", "experiments"):
    assert importlib.util.find_spec(name) is None, f"{name} came with the library"
print(rm.solve(rm.problems.gambler(20, 0.6), rm.ChiSquared(0.05), rm.FiniteHorizon(40)).initial_value)
"""


def run_command(directory, *command):
    return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_wheel(output_directory):
    run_command(output_directory, sys.executable, "-m", "build", "--outdir", output_directory, ROOT)
    (wheel,) = output_directory.glob("*.whl")
    return wheel


def get_git_url(repository):
    """Return the URL from which pip installs the last commit of `repository`, which must have its full history.

    pip clones with `--filter=blob:none`. From a shallow repository, git then spawns nested fetches without end.
    """
    if run_command(repository, "git", "rev-parse", "--is-shallow-repository").strip() != "false":
        raise RuntimeError(f"{repository} is a shallow repository, which pip cannot clone; run `git fetch --unshallow`")
    return f"git+{repository.as_uri()}"


def test_get_git_url_rejects_shallow_repository(tmp_path):
    run_command(tmp_path, "git", "init", "full")
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for message in ("First", "Second"):
        run_command(tmp_path / "full", "git", *identity, "commit", "--allow-empty", "--message", message)
    run_command(tmp_path, "git", "clone", "--depth=1", (tmp_path / "full").as_uri(), "shallow")
    assert get_git_url(tmp_path / "full") == f"git+{tmp_path.as_uri()}/full"
    with pytest.raises(RuntimeError, match="git fetch --unshallow"):
        get_git_url(tmp_path / "shallow")


@pytest.mark.install
@pytest.mark.parametrize(("source", "interpreter"), [("wheel", NEWEST_PYTHON), ("git", sys.executable)])
def test_installed_library_solves_model_in_new_environment(source, interpreter, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    requirement = build_wheel(tmp_path) if source == "wheel" else get_git_url(ROOT)
    python = tmp_path / "env" / "bin" / "python"
    pip_install = python, "-m", "pip", "install", "-c", ROOT / "constraints.txt"
    run_command(tmp_path, interpreter, "-m", "venv", "env")
    run_command(tmp_path, *pip_install, "--no-compile", requirement)
    # The robust gambler stakes everything on the worst coin in the ball.
    expected = 0.6 - (0.05 * 0.6 * 0.4) ** 0.5
    assert float(run_command(tmp_path, python, "-I", "-c", SOLVE_SCRIPT)) == pytest.approx(expected)
    # A sweep's keys are read from bytecode, which changes with each release of Python.
    run_command(tmp_path, *pip_install, "pytest")
    run_command(tmp_path, python, "-m", "pytest", "-p", "no:cacheprovider", ROOT / "tests" / "sweeps" / "test_keys.py")
