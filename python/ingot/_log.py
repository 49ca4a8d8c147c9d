"""Sends the library's log to the logger named "ingot"."""

import atexit
import logging
import os

from . import _native
from ._errors import in_python_terms

logger = logging.getLogger("ingot")

# In the order of ingot_log_level, and by the names that INGOT_LOG takes.
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "off": logging.CRITICAL + 1,
}
_BY_NUMBER = list(_LEVELS.values())


def _forward(level: int, message: str) -> None:
    logger.log(_BY_NUMBER[level], "%s", in_python_terms(message))


def follow_logger() -> None:
    """Debug messages slow every run, so the library makes them only if they are wanted now."""
    wanted = logging.DEBUG if logger.isEnabledFor(logging.DEBUG) else logging.INFO
    _native.set_log_handler(_forward, _BY_NUMBER.index(wanted))


def print_to_stderr() -> None:
    """Shows the log as the ingot program does, unless logging is set up, now or later."""
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("ingot: %(message)s"))
        handler.addFilter(lambda _: not logging.root.handlers)
        logger.addHandler(handler)


if _level := _LEVELS.get(os.environ.get("INGOT_LOG", "").lower()):
    logger.setLevel(_level)
    print_to_stderr()
atexit.register(_native.set_log_handler, None, list(_LEVELS).index("off"))
