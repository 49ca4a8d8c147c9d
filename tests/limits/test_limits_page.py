"""Every row of the page is tested. Those that cost too much to reach are read in the source."""

import re
from pathlib import Path

import pytest

from limits_page import ROOT, numbers, rows

# For each of a row's first numbers, the file and the name that hold it.
IN_THE_SOURCE = {
    "A model from a pipe": ["src/base/source.c largest_stream"],
    "A client that sends or reads": ["apps/serve/flags.c client_timeout_secs"],
    "An idle connection": ["apps/serve/transport/connection.c IDLE_TIMEOUTS"],
    "Requests that wait at a priority level; a queue's bytes": [
        "apps/serve/scheduling/batcher.c DEFAULT_QUEUE_SIZE",
        "apps/serve/scheduling/batcher.c DEFAULT_QUEUE_BYTES",
    ],
}
# These are a library's own, or the sum of its buffer and ours.
NOT_OURS = [
    "Pixels of a frame",
    "RPCs that a client cancels on one connection",
    "Requests that an HTTP client sends ahead",
]


def constant(place):
    path, name = place.split()
    text = (ROOT / path).read_text()
    number, shift = re.search(rf"\b{name} = (?:\(\w+\))?(\d+)(?: << (\d+))?", text).groups(0)
    return int(number) << int(shift)


@pytest.mark.parametrize("what", IN_THE_SOURCE)
def test_the_source_agrees(what):
    found = [constant(place) for place in IN_THE_SOURCE[what]]
    assert numbers(what)[: len(found)] == found


def test_no_row_is_left_out():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert len(rows()) > 50
    assert [what for what in rows() if f'"{what}"' not in tests] == []
