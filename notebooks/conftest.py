"""Reference notebooks hold text alone, so nbval compares text alone."""

from nbval.plugin import IPyNbFile

from support.figures import PLOTLY_MIME_TYPE


def pytest_collectstart(collector):
    if isinstance(collector, IPyNbFile):
        collector.skip_compare += ("text/html", PLOTLY_MIME_TYPE)
