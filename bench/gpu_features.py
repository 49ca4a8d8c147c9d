"""Times an untuned engine with each of the CUDA back end's features turned off in turn."""

import os
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import gpu_rivals as rivals
from gpu_row import Row
from gpu_targets import Task

FEATURES = ("stems", "siblings", "joins", "heads", "branches")
# A fault on the card ends all later runs of a process, so the plainest come first.
VARIANTS = {
    "none": {"INGOT_CUDA_SKIP": ",".join(FEATURES)},
    **{f"no {feature}": {"INGOT_CUDA_SKIP": feature} for feature in FEATURES},
    "all": {},
    **{f"all, {tactics}": {"INGOT_TACTIC": tactics} for tactics in ("warps", "hopper")},
    "all again": {},
}


class Features(Row):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        for settings in VARIANTS.values():
            with patch.dict(os.environ, settings):
                self.compile_kernels(self.path)

    def measure(self) -> Iterator[dict[str, Any]]:
        for name, settings in VARIANTS.items():
            with patch.dict(os.environ, settings), self.noting_failure(name):
                engine = self.load(self.path)
                self.take_turns({name: rivals.ingot(engine, self.inputs, self.torch_device)})
                self.report[name] = {"launches": engine.describe().get("launches")}
            yield self.report
