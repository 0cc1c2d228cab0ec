"""The README and the prose pages agree with the repository."""

import re
import subprocess
import sys

import pytest

import robustmdp as rm
from support.results import ROOT


def read_text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def extract_example(heading, page):
    """The first Python example below a heading, and the output that its comments state."""
    code = re.search(rf"{heading}\n.*?```python\n(.*?)```", read_text(page), re.S)[1]
    return code, re.findall(r"^print\(.*  # (.*)$", code, re.M)


@pytest.mark.parametrize(
    ("heading", "page"), [("", "README.md"), ("", "book/welcome.md"), ("### A learner", "book/contributing.md")]
)
def test_page_example_prints_documented_output(heading, page, capsys):
    code, expected_lines = extract_example(heading, page)
    exec(code, {})
    assert expected_lines and capsys.readouterr().out.splitlines() == expected_lines


@pytest.mark.parametrize("heading", ["### A ball", "### A compiled ball"])
def test_custom_ball_example_prints_documented_output(heading, tmp_path, monkeypatch):
    # In a process and a cache of its own, since it registers a solver and compiles for it.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code, expected_lines = extract_example(heading, "book/contributing.md")
    assert (
        expected_lines
        and subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == expected_lines
    )


def test_readme_links_to_existing_files():
    links = re.findall(r"\]\((?!https?:)([^)#]+)", read_text("README.md"))
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_api_page_lists_each_public_name_once():
    listed = re.findall(r"^\.\. auto\w+:: robustmdp\.([\w.]+)$", read_text("book/api.md"), re.M)
    public = [*(name for name in rm.__all__ if name != "problems"), *(f"problems.{n}" for n in rm.problems.__all__)]
    public.append("balls.batch.solves")
    missing = [f".. autofunction:: robustmdp.{name}" for name in public if name not in listed]
    assert not missing, f"add to book/api.md, with autoclass for a class: {missing}"
    assert sorted(listed) == sorted(public)


def test_constraints_pin_only_exact_versions():
    lines = [line for line in read_text("constraints.txt").splitlines() if line and not line.startswith("#")]
    assert lines and [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []


def test_claims_page_links_every_checked_claim():
    chapters = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "notebooks").glob("*.py"))
    checked = set(re.findall(r"^# \((claim-[\w-]+)\)=$", chapters, re.M))
    assert checked and checked == set(re.findall(r"<(claim-[\w-]+)>", read_text("book/claims.md")))
