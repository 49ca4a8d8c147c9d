"""The keys of the library's options, and the words that they take, found by trying them."""

import ctypes
import re
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

OWNERS = ["options", "calibration_options", "vision_options", "tracker", "frame"]
NONSENSE = "?"


def words(message: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", message))


def refusal(library: ctypes.CDLL, owner: str, key: str, value: str) -> str:
    """Empty if a fresh object takes the option."""
    handle, setter = ctypes.c_void_p(), library[f"ingot_{owner}_set"]
    setter.restype = ctypes.c_void_p
    library[f"ingot_{owner}_create"](ctypes.byref(handle))
    status = ctypes.c_void_p(setter(handle, key.encode(), value.encode()))
    message: str = library.ingot_status_message(status).decode() if status else ""
    library.ingot_status_free(status)
    library[f"ingot_{owner}_free"](handle)
    return message


def entries(path: Path) -> Iterator[str]:
    """A refusal lists what there is, so its words are the candidates."""
    library = ctypes.CDLL(str(path))
    library.ingot_status_message.restype = library.ingot_vision_key.restype = ctypes.c_char_p
    photo_keys = takewhile(bool, (library.ingot_vision_key(ctypes.c_size_t(i)) for i in count()))
    candidates = {key.decode() for key in photo_keys}
    for owner in OWNERS:
        unknown = refusal(library, owner, "no-such-key", NONSENSE)
        for key in words(unknown) | candidates:
            message = refusal(library, owner, key, NONSENSE)
            if message == unknown.replace("no-such-key", key):
                continue
            yield f"option ingot_{owner}_set {key}"
            for word in words(message):
                if not word.isdigit() and not refusal(library, owner, key, word):
                    yield f"option ingot_{owner}_set {key}={word}"
