"""The commands behind `make notebooks` and `make preview`."""

import argparse

import nbformat
from jupyter_book.cli.main import build

from support.publish.chapters import (
    NOTEBOOK_DIRECTORY,
    execute_chapters_in_parallel,
    list_chapter_paths,
    strip_to_reference,
)
from support.results import ROOT


def refresh_references(paths):
    for path, notebook in zip(paths, execute_chapters_in_parallel(paths), strict=True):
        nbformat.write(strip_to_reference(notebook), path.with_suffix(".ipynb"))
        print("Wrote", path.with_suffix(".ipynb").relative_to(ROOT))


def build_preview(path):
    """Build one page, with the bibliography, into a directory of its own."""
    output_directory = ROOT / "_build" / "preview" / path.stem
    output_directory.mkdir(parents=True, exist_ok=True)
    page = path.relative_to(ROOT).with_suffix("").as_posix()
    toc = output_directory / "_toc.yml"
    toc.write_text(f"format: jb-book\nroot: {page}\nchapters:\n  - file: book/references\n")
    build([str(ROOT), "--all", "--quiet", "--toc", str(toc), "--path-output", str(output_directory)])


def main():
    chapters = {path.stem: path for path in sorted(NOTEBOOK_DIRECTORY.glob("*.py")) if path.stem != "conftest"}
    pages = chapters | {path.stem: path for path in sorted(ROOT.glob("book/*.md")) if path.stem != "references"}
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("notebooks").add_argument("CHAPTER", nargs="?", choices=chapters)
    commands.add_parser("preview").add_argument("CHAPTER", choices=pages)
    arguments = parser.parse_args()
    if arguments.command == "preview":
        build_preview(pages[arguments.CHAPTER])
    else:
        refresh_references([chapters[arguments.CHAPTER]] if arguments.CHAPTER else list_chapter_paths())


if __name__ == "__main__":
    main()
