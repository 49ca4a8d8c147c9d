"""Every row of the page is tested. Those that cost too much to reach are read in the source."""

import re
from pathlib import Path

import pytest

from limits_page import ROOT, numbers, rows

SERVE, QUEUES = "apps/serve/", "apps/serve/scheduling/"
# For each of a row's first numbers, the file and the name that hold it.
IN_THE_SOURCE = {
    "Operands, and attributes, of a plug-in's node": [
        "src/ops/custom/custom.h MAX_CUSTOM_OPERANDS",
        "src/ops/custom/custom.h MAX_CUSTOM_ATTRIBUTES",
    ],
    "A model from a pipe": ["src/base/source.c largest_stream"],
    "Runs of a profile": ["src/profile/profile.c MAX_RUNS"],
    "A trace": ["src/base/trace.c MAX_BYTES"],
    "A gRPC message, also decompressed": [SERVE + "flags.c grpc_max_message_size"],
    "Bodies, decoded inputs and unsent replies of all clients": [
        SERVE + "flags.c max_buffered_bytes"
    ],
    "Connections to each port": [SERVE + "flags.c max_connections"],
    "A client that sends or reads": [SERVE + "flags.c client_timeout_secs"],
    "An idle connection": [SERVE + "transport/connection.c IDLE_TIMEOUTS"],
    "RPCs on a connection; unanswered requests on a stream": [
        SERVE + "transport/grpc.c MOST_STREAMS",
        SERVE + "transport/grpc_stream.c MOST_PENDING",
    ],
    "Requests that wait at a priority level; a queue's bytes": [
        QUEUES + "batcher.c DEFAULT_QUEUE_SIZE",
        QUEUES + "batcher.c DEFAULT_QUEUE_BYTES",
    ],
    "Requests in a batch": [QUEUES + "forming.h MOST_JOBS_IN_BATCH"],
    "Pixels of a photo in a request": [QUEUES + "photo_runs.c MOST_PIXELS"],
    "Crops of a request; an input of a warm-up": [
        QUEUES + "crop_runner.c MOST_CROP_BYTES",
        QUEUES + "warm_up.c MOST_SAMPLE_BYTES",
    ],
    "Shared memory regions; the name of one": [
        SERVE + "protocol/regions.c MOST_REGIONS",
        SERVE + "protocol/regions.c LONGEST_NAME",
    ],
    "Files in a load request; their folders' depth": [
        SERVE + "repository/upload.c MAX_UPLOADED_FILES",
        SERVE + "repository/upload.c MAX_UPLOAD_DEPTH",
    ],
    "A config.pbtxt; its blocks": [
        SERVE + "config/message.h MAX_CONFIG_BYTES",
        SERVE + "config/message.h MAX_CONFIG_MESSAGES",
    ],
    "A model's label file; its model.py": [
        SERVE + "repository/model_files.c MAX_LABEL_BYTES",
        SERVE + "repository/scripts.c MOST_SCRIPT_BYTES",
    ],
    "Instances of a model": [SERVE + "config/validate.c MAX_INSTANCES"],
    "An ensemble's steps; its tensors; ensembles within ensembles": [
        SERVE + "config/validate_ensemble.c MAX_STEPS",
        SERVE + "config/validate_ensemble.c MAX_TENSORS",
    ],
    "A Python model's `async_exec` calls under way": [
        SERVE + "python/triton_python_backend_utils.py ThreadPoolExecutor"
    ],
    "The file of API keys": [SERVE + "transport/access.c MOST_BYTES"],
    "Events that wait for an MQTT broker": ["apps/video/outputs/mqtt.c MOST_QUEUED"],
    "Headers of a request to the page": ["apps/video/outputs/page.c MOST_HEADER_BYTES"],
}
# These are a library's own, or the sum of its buffer and ours.
NOT_OURS = [
    "Pixels of a frame",
    "RPCs that a client cancels on one connection",
    "Requests that an HTTP client sends ahead",
]


def constant(place):
    path, name = place.split()
    text = (ROOT / path).read_text().replace("INT32_MAX", str(2**31 - 1))
    number, shift = re.search(rf"\b{name}(?: = |\()(?:\(\w+\))?(\d+)(?: << (\d+))?", text).groups(0)
    return int(number) << int(shift)


@pytest.mark.parametrize("what", IN_THE_SOURCE)
def test_the_source_agrees(what):
    found = [constant(place) for place in IN_THE_SOURCE[what]]
    assert numbers(what)[: len(found)] == found


def test_no_row_is_left_out():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert len(rows()) > 50
    assert [what for what in rows() if f'"{what}"' not in tests] == []
