"""Numbers that the prose quotes from the code."""

from IPython.display import display

# MyST-NB's convention for an output that is stored under a name and not shown.
GLUE_MIME_PREFIX = "application/papermill.record/"
GLUED_TEXT_MIME_TYPE = GLUE_MIME_PREFIX + "text/plain"


def glue(name, value, spec=""):
    """Store `format(value, spec)` for the text to quote as {glue:text}`name`, and for nbval to check."""
    if isinstance(value, float) and not spec:
        raise ValueError(f"glue({name!r}) needs a format such as '.3f': a float's last digits vary by processor")
    display(
        {GLUED_TEXT_MIME_TYPE: format(value, spec)},
        raw=True,
        metadata={"scrapbook": {"name": name, "mime_prefix": GLUE_MIME_PREFIX}},
    )
