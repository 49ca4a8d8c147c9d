"""Reads where a run's time goes from Ingot's debug log."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from libingot import library

LOG_DEBUG, LOG_OFF = 0, 3
STEP = re.compile(r" *(?P<time>[\d.]+) us  (?P<kernel>\S+) .*\((?P<operator>[^()]+)\)")


def debug_log(run: Callable[[], object]) -> list[str]:
    lines: list[str] = []
    handler_type = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    handler = handler_type(lambda _user, _level, text: lines.append(text.decode(errors="replace")))
    library().ingot_set_log_handler(handler, None, LOG_DEBUG)
    try:
        run()
    finally:
        library().ingot_set_log_handler(None, None, LOG_OFF)
    return lines


def reference_shares(log: Iterable[str]) -> dict[str, float]:
    """The share of the steps' time in each operator's reference kernel, largest first."""
    total, times = 0.0, defaultdict[str, float](float)
    for step in filter(None, map(STEP.fullmatch, log)):
        if step["kernel"] != "control":  # Whose time is that of its bodies' steps.
            total += float(step["time"])
        if step["kernel"] == "reference":
            times[step["operator"]] += float(step["time"])
    if not total:
        raise RuntimeError("Ingot logged no steps: unset INGOT_LOG")
    return {op: times[op] / total for op in sorted(times, key=lambda op: -times[op])}
