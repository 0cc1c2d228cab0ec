"""Every name on the API page has a numpydoc docstring that agrees with its signature."""

import inspect
import re
from functools import cached_property
from operator import attrgetter

import pytest

import robustmdp as rm
from support.results import ROOT

SECTION_HEADER = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}$", re.M)
GOOGLE_SECTION_HEADER = re.compile(r"^(?:Args|Attributes|Examples?|Raises|Returns|Yields):$", re.M)
AUTOCLASS_DIRECTIVE = re.compile(r"^\.\. autoclass:: robustmdp\.(\w+)\n((?: +\S.*\n)*)", re.M)


def parse_sections(docstring):
    """Return the text of each section by its title. The text before the first section has the title "Summary"."""
    summary, *parts = SECTION_HEADER.split(inspect.cleandoc(docstring or ""))
    return {"Summary": summary} | dict(zip(parts[::2], parts[1::2], strict=True))


def list_entries(section):
    """Return the unindented lines of a section. Each heads one entry, whose description is indented."""
    return re.findall(r"^\S.*", section, re.M)


def parse_types(section):
    """Return the type of each name in a section of `name, name : type` entries, or "" if it has none."""
    types = {}
    for entry in list_entries(section):
        names, _, type_name = entry.partition(" : ")
        types |= {name.strip().lstrip("\\*"): type_name.strip() for name in names.split(",")}
    return types


def get_function(member):
    """Return the function behind a method or property, or None for any other member of a class."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    if isinstance(member, classmethod | staticmethod):
        return member.__func__
    return member if inspect.isfunction(member) else None


def list_documented_members():
    """Return the methods and properties that the options in book/api.md select, by their qualified names."""
    members = {}
    for class_name, options in AUTOCLASS_DIRECTIVE.findall((ROOT / "book" / "api.md").read_text(encoding="utf-8")):
        cls = getattr(rm, class_name)
        option = re.search(r":members:([^:]*)", options)
        if option is None:
            continue
        listed_names = re.findall(r"\w+", option[1])
        all_names = dir(cls) if ":inherited-members:" in options else vars(cls)
        for name in listed_names or [name for name in all_names if not name.startswith("_")]:
            function = get_function(inspect.getattr_static(cls, name, None))
            if function is not None and (listed_names or function.__doc__):
                members[f"{class_name}.{name}"] = function
    return members


def list_parameters(item):
    """Return the names of the parameters of a function or of a class's constructor."""
    if inspect.isclass(item):
        constructors = [method for method in (item.__init__, item.__new__) if inspect.isfunction(method)]
        is_protocol = getattr(item, "_is_protocol", False)
        if is_protocol or not constructors:
            return []
    return [name for name in inspect.signature(item).parameters if name not in ("self", "cls")]


def find_defects(name, item):
    """Return what is missing from the docstring of a function, method or class, or disagrees with its signature."""
    sections = parse_sections(item.__doc__)
    defects = []
    if not sections["Summary"].strip():
        defects.append("no summary")
    if GOOGLE_SECTION_HEADER.search(inspect.cleandoc(item.__doc__ or "")):
        defects.append("a section in Google style")
    for title in ("Parameters", "Attributes"):
        untyped_names = [name for name, type_name in parse_types(sections.get(title, "")).items() if not type_name]
        if untyped_names:
            defects.append(f"{title} without a type: {untyped_names}")
    if any("," in entry.partition(" : ")[0] for entry in list_entries(sections.get("Attributes", ""))):
        defects.append("several names in one entry of Attributes, which Sphinx reads as a type and a name")

    # A class that only the library constructs documents its attributes in place of its parameters.
    is_constructed_in_example = f"rm.{name}(" in sections.get("Examples", "")
    is_result = "Attributes" in sections and "Parameters" not in sections and not is_constructed_in_example
    documented = list(parse_types(sections.get("Parameters", "")))
    expected = list_parameters(item)
    if documented != expected and not (inspect.isclass(item) and is_result):
        defects.append(f"Parameters lists {documented}, but the signature has {expected}")

    if inspect.isfunction(item):
        returns_value = inspect.signature(item).return_annotation not in (None, "None")
        has_returns = bool(list_entries(sections.get("Returns", "") + sections.get("Yields", "")))
        if returns_value and not has_returns:
            defects.append("no Returns section")
        if has_returns and not returns_value:
            defects.append("a Returns section, but it returns None")
    return defects


PUBLIC_NAMES = [name for name in rm.__all__ if name != "problems"]
PUBLIC_NAMES += [f"problems.{name}" for name in rm.problems.__all__]
PUBLIC_ITEMS = {name: attrgetter(name)(rm) for name in PUBLIC_NAMES}
DOCUMENTED_ITEMS = PUBLIC_ITEMS | list_documented_members()


@pytest.mark.parametrize("name", DOCUMENTED_ITEMS)
def test_docstring_matches_signature(name):
    defects = find_defects(name, DOCUMENTED_ITEMS[name])
    assert not defects, "; ".join(defects)


@pytest.mark.parametrize("name", PUBLIC_ITEMS)
def test_docstring_has_example(name):
    examples = parse_sections(PUBLIC_ITEMS[name].__doc__).get("Examples", "")
    assert ">>> " in examples, "no Examples section with a doctest"


def test_list_documented_members_includes_methods_and_properties():
    assert {"Ball.worst_case", "MDP.from_table", "Plan.q_values", "Agent.observe"} <= set(list_documented_members())


@pytest.mark.parametrize(
    ("old", "new", "expected_defects"),
    [
        ("", "", []),
        ("Scale x.", "", ["no summary"]),
        ("factor : float", "factor", ["Parameters without a type: ['factor']"]),
        ("x : int", "y : int", ["Parameters lists ['y', 'factor'], but the signature has ['x', 'factor']"]),
        ("Returns\n-------", "Notes\n-----", ["no Returns section"]),
        ("Scale x.", "Scale x.\n\nRaises:\n    ValueError", ["a section in Google style"]),
    ],
)
def test_find_defects_reports_each_defect(old, new, expected_defects):
    def scale(x: int, factor: float) -> float:
        return x * factor

    docstring = "Scale x.\n\nParameters\n----------\nx : int\n    Input.\nfactor : float\n\nReturns\n-------\nfloat\n"
    scale.__doc__ = docstring.replace(old, new)
    assert find_defects("scale", scale) == expected_defects
