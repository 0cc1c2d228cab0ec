"""Each verdict of book/claims.md follows the page's rules, and its links land on its own argument and check."""

import re
from dataclasses import dataclass

import pytest

from support.publish.chapters import list_chapter_paths, parse_chapter
from support.results import ROOT

PAGE = (ROOT / "book" / "claims.md").read_text(encoding="utf-8")
LINK = re.compile(r"\{ref\}`([^`<]+) <([\w-]+)>`")
TARGET = re.compile(r"^\(((?:claim|check)-[\w-]+)\)=\n(.*?)(?=\n\n|\n:::|\Z)", re.MULTILINE | re.DOTALL)
# An equation such as (4), a dotted number such as K.3 or 7.2, a numbered item such as Table 2, or an unnumbered part.
IDENTIFIER = re.compile(
    r"\(\d+\)|\w+\.\d+|(?:theorem|lemma|corollary|remark|table|figure|section) \d+(?!\.\d)|abstract|slides"
)
EVIDENCE_BY_LABEL = {
    "Holds": {"proof", "simulation"},
    "Holds once corrected": {"proof", "simulation"},
    "Fails": {"proof", "counterexample", "simulation"},
    "Not decided here": {"discussion", "simulation"},
}


@dataclass(frozen=True)
class Claim:
    name: str
    label: str
    evidence: str
    argument_target: str
    check_target: str | None


@dataclass(frozen=True)
class Target:
    name: str
    paragraph: str
    is_before_code: bool


def parse_claim(line):
    name, label, verdict = re.match(r"\| \*\*(.+?)\*\*.*? \| \*\*(.+?)\*\*: (.+?) \|", line).groups()
    links = dict(LINK.findall(verdict))
    check_target = links.pop("check", None)
    [(evidence, argument_target)] = links.items()
    return Claim(name, label, evidence, argument_target, check_target)


def read_targets(path):
    """Yield the claim and check targets of the chapter at `path`, each with the paragraph that it marks."""
    cells = parse_chapter(path.read_text(encoding="utf-8")).cells
    for cell, next_cell in zip(cells, [*cells[1:], None], strict=True):
        is_next_cell_code = next_cell is not None and next_cell.cell_type == "code"
        for match in TARGET.finditer(cell.source):
            is_before_code = is_next_cell_code and match.end() == len(cell.source)
            yield Target(match[1], " ".join(match[2].split()), is_before_code)


def find_identifiers(text):
    return set(IDENTIFIER.findall(text.lower()))


CLAIMS = [parse_claim(line) for line in PAGE.splitlines() if re.match(r"\| (?!Statement \|)", line)]
ALL_TARGETS = [target for path in list_chapter_paths() for target in read_targets(path)]
TARGETS = {target.name: target for target in ALL_TARGETS}
each_claim = pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.argument_target)


def test_page_defines_each_label():
    assert re.findall(r"^(.+)\n: ", PAGE, re.MULTILINE) == list(EVIDENCE_BY_LABEL)


def test_page_links_to_each_target_and_no_other():
    linked = {target for _, target in LINK.findall(PAGE)}
    assert sorted(linked) == sorted(target.name for target in ALL_TARGETS)


@each_claim
def test_label_has_admissible_evidence(claim):
    assert claim.evidence in EVIDENCE_BY_LABEL[claim.label]


@each_claim
def test_argument_link_lands_on_paragraph_that_names_statement(claim):
    expected = find_identifiers(claim.name)
    assert expected
    assert expected <= find_identifiers(TARGETS[claim.argument_target].paragraph)


@pytest.mark.parametrize(
    "claim",
    [claim for claim in CLAIMS if claim.evidence in ("proof", "counterexample")],
    ids=lambda claim: claim.argument_target,
)
def test_proof_has_separate_check(claim):
    assert claim.argument_target.startswith("claim-")
    assert claim.check_target in TARGETS
    assert claim.check_target.startswith("check-")


@pytest.mark.parametrize("name", [name for name in TARGETS if name.startswith("check-")])
def test_check_link_lands_on_paragraph_before_code(name):
    assert TARGETS[name].is_before_code
