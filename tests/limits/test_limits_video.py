"""The video pipeline's limits."""

import json
import socket
from urllib.error import HTTPError
from urllib.request import Request

import numpy as np
import pytest

from cli_support import classifier_model, noise_photo, planted_model
from limits_page import numbers, stated
from live_support import watched
from scenes import wait_for


def test_settings(cli, tmp_path):
    model = classifier_model(tmp_path)

    def check(flag, status):
        return cli("video", model, "clip.mp4", "--check", flag, status=status).stderr

    side = stated("A side of `--canvas` and other sizes")
    batch, workers = numbers("Frames in a batch; workers")
    for flag, most in ("canvas", side), ("batch", batch), ("workers", workers):
        check(f"--{flag}={most}", 0)
        assert f"to {most}" in check(f"--{flag}={most + 1}", 2)


def test_events_that_wait_and_the_pages_headers(tmp_path):
    events = stated("Events that wait for an MQTT broker")
    headers = stated("Headers of a request to the page")
    rows = np.zeros((1, 300, 6), np.float32)
    rows[0, :100] = [
        [x, y, x + 4, y + 4, 0.9, 0] for x in range(10, 60, 5) for y in range(5, 55, 5)
    ]
    model = planted_model(tmp_path, rows, metadata={"ingot.vision.head": "end2end"})
    regions = ["--region=0,0,9999,0,9999,9999,0,9999"] * (events // 100 + 1)
    jsonl = tmp_path / "frames.jsonl"
    # It plays a broker and a camera that never answer. The camera keeps the program running.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        sources = noise_photo(tmp_path), f"rtsp://{place}/a", "--timeout=10000"
        outputs = "--mqtt", f"mqtt://{place}", "--jsonl", jsonl
        with watched(tmp_path, model, *sources, *regions, *outputs) as video:
            wait_for(lambda: jsonl.exists() and jsonl.read_text().endswith("\n"))
            excess = len(json.loads(jsonl.read_text())["events"]) - events
            wait_for(lambda: f"dropped_events_total {excess}\n" in video.get("/metrics").decode())
            assert f"is {events} events behind" in video.log

            def get(size):
                return video.get(Request(f"{video.origin}/streams", headers={"X": "x" * size}))

            assert get(headers - 200)
            with pytest.raises(HTTPError, match="400") as raised:
                get(headers)
            raised.value.close()
