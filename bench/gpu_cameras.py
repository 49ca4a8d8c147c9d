"""`ingot video` on clips that are paced as cameras, with the detector on every frame."""

import json
import math
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from gpu_pictures import Detection
from gpu_report import figure
from gpu_targets import CAMERAS, MOST_CAMERAS, MOST_LATENCY_MS
from libingot import BUILD_DIR

# scripts/gpu_kit.py makes them. Each is a bare H.264 stream, so it can be joined to itself.
CLIPS = BUILD_DIR / "clips"
SHORTEST_CLIP_SECONDS = 0.25
RATES = {"1080p30.h264": 30, "2160p60.h264": 60}
MOST_DROPPED, LEAST_PACE = 0.01, 0.9
MORE_CAMERAS = (64, MOST_CAMERAS, 144)


class Cameras(Detection):
    def hold(self, clip: str, count: int, options: dict[str, Any]) -> tuple[bool, str]:
        """Whether so many cameras are kept up with, and the figures that say so."""
        seconds, long = 5 * self.task.seconds, self.folder / clip
        long.write_bytes(
            (CLIPS / clip).read_bytes() * math.ceil(1 + seconds / SHORTEST_CLIP_SECONDS)
        )
        flags = options | {"device": self.task.device, "duration": seconds, "jsonl": os.devnull}
        command = [BUILD_DIR / "ingot", "video", self.file, *[long] * count, "--json"]
        command += ["--realtime", "--track", *(f"--{key}={value}" for key, value in flags.items())]
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
        long.unlink()
        if done.returncode:
            raise RuntimeError(done.stderr[-400:])
        for line in done.stderr.splitlines():
            if "so the CPU decodes" in line:
                self.report["failures"]["NVDEC"] = line
        streams = json.loads(done.stdout)["streams"]
        self.report[f"{count} of {clip}"] = {"streams": streams, "log": done.stderr[-2000:]}
        frames, dropped = (sum(stream[key] for stream in streams) for key in ("frames", "dropped"))
        worst = max(stream["p99_latency_ms"] or math.inf for stream in streams)
        # A decoder that falls behind drops nothing.
        keeps_pace = all(stream["recent_fps"] >= LEAST_PACE * RATES[clip] for stream in streams)
        holds = keeps_pace and worst < MOST_LATENCY_MS and dropped <= MOST_DROPPED * frames
        return holds, f"{count}: {frames} frames, {dropped} dropped, worst p99 {worst:.0f} ms"

    def measure(self) -> Iterator[dict[str, Any]]:
        if not (CLIPS.exists() and (BUILD_DIR / "ingot-video").exists()):
            yield self.report | {"skipped": "needs the clips and ingot-video of `make gpu-kit`"}
            return
        self.build()
        options = self.photo_options([CLIPS / "frame.jpg"])
        holds, note = self.hold("1080p30.h264", CAMERAS, options)
        most, notes = CAMERAS * holds, [note]
        figures = self.report["figures"] = [figure("1080p cameras at 30", most, CAMERAS, note)]
        yield self.report
        holds, note = self.hold("2160p60.h264", 1, options)
        figures.append(figure("4K cameras at 60", int(holds), 1, note))
        yield self.report
        for count in MORE_CAMERAS if most else ():
            holds, note = self.hold("1080p30.h264", count, options)
            most = count if holds else most
            notes.append(note)
            figures[2:] = [
                figure("The most 1080p cameras", most, MOST_CAMERAS, "; ".join(notes[1:]))
            ]
            yield self.report
            if not holds:
                break
