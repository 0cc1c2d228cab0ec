"""nbval passes an unexecuted or outdated notebook, so these tests check the reference notebooks themselves."""

import re

import nbformat
import pytest
import yaml

from support.numbers import GLUED_TEXT_MIME_TYPE
from support.publish.chapters import NOTEBOOK_DIRECTORY, get_code_cells, list_chapter_paths, parse_chapter
from support.results import ROOT

each_chapter = pytest.mark.parametrize("source", list_chapter_paths(), ids=lambda path: path.stem)


def read_reference(source):
    return nbformat.read(source.with_suffix(".ipynb"), as_version=4)


def test_toc_lists_every_chapter_and_page():
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
    listed = [toc["root"], *(entry["file"] for part in toc["parts"] for entry in part["chapters"])]
    files = [*ROOT.glob("book/*.md"), *NOTEBOOK_DIRECTORY.glob("*.py"), *NOTEBOOK_DIRECTORY.glob("*.ipynb")]
    present = {f"{path.parent.name}/{path.stem}" for path in files if path.stem != "conftest"}
    assert sorted(listed) == sorted(present)


@each_chapter
def test_reference_matches_its_source(source):
    def get_contents(notebook):
        return [(cell.cell_type, cell.source, cell.metadata) for cell in notebook.cells]

    expected = get_contents(parse_chapter(source.read_text(encoding="utf-8")))
    assert get_contents(read_reference(source)) == expected, f"run: make notebooks CHAPTER={source.stem}"


@each_chapter
def test_reference_is_executed_in_order_with_no_skipped_cells(source):
    cells = get_code_cells(read_reference(source))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(cell.outputs for cell in cells)
    assert not any(re.search("nbval|raises.exception", f"{cell.source}{cell.metadata}", re.I) for cell in cells)


@each_chapter
def test_reference_holds_only_text(source):
    outputs = [output for cell in get_code_cells(read_reference(source)) for output in cell.outputs]
    for output in outputs:
        if output.output_type == "stream":
            assert output.name == "stdout"
        else:
            assert output.data and set(output.data) <= {"text/plain", GLUED_TEXT_MIME_TYPE}


@each_chapter
def test_source_has_no_wrapped_sentence_parsed_as_list(source):
    """Markdown reads a line that happens to start with "1. " as a list, even in the middle of a paragraph."""
    assert not re.findall(r"^# .*[\w,]\n# 1\. .*", source.read_text(encoding="utf-8"), re.M)
