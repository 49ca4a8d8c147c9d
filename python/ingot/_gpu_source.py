"""A GPU kernel's source, where it stands in the user's files, and how it is launched."""

import linecache
import math
import operator
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

from ._errors import ArgumentError, KernelError
from ._source import read_text

Source = str | os.PathLike[str]

_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_ENTRY = re.compile(r"\b(?:__global__|__kernel|kernel)\b[^{;]*?\b(?!__|reqd_|work_group)(\w+)\s*\(")


class GpuSource(NamedTuple):
    """The members of an ingot_gpu_kernel. Without a file, messages count the source's own lines."""

    source: str
    entry: str
    file: str | None
    line: int
    scalars: str


@dataclass(frozen=True)
class Launch:
    """What a GPU kernel's launch rule gives.

    Attributes:
        groups: Their number, along up to three axes. The default gives each element of the first
            output a thread.
        threads: In each group.
        scalars: The kernel's last arguments. The default is the count of those elements.
        shared_bytes: The size of a CUDA kernel's `extern __shared__` array.
    """

    groups: int | Sequence[int] | None = None
    threads: int = 256
    scalars: Sequence[float] | None = None
    shared_bytes: int = 0

    def completed(self, first_output: Sequence[Any], scalar_types: str) -> "Launch":
        """With a tuple of three groups, and a float for each scalar."""
        count, threads = math.prod(first_output), operator.index(self.threads)
        groups = -(-count // max(threads, 1)) if self.groups is None else self.groups
        axes = tuple(map(operator.index, groups if isinstance(groups, Sequence) else [groups]))
        types = scalar_types.replace(",", " ").split()
        scalars = [count][: len(types)] if self.scalars is None else self.scalars
        if len(axes) > 3 or self.shared_bytes < 0:
            raise KernelError(f"its launch rule gave {self}: over three axes, or negative bytes")
        if len(scalars) != len(types):
            raise KernelError(
                f"its launch has {len(scalars)} scalars, but `scalars` declares {len(types)}"
            )
        shared_bytes = operator.index(self.shared_bytes)
        return Launch((*axes, 1, 1, 1)[:3], threads, tuple(map(float, scalars)), shared_bytes)


def _place_in_python(text: str, frame: FrameType | None) -> tuple[str | None, int]:
    """Where most of its lines stand in a caller's file, as it may be dedented or formatted."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n")) if line.strip()]
    while frame is not None:
        path, call = frame.f_code.co_filename, frame.f_lineno
        votes = Counter(
            at - number
            for at, written in enumerate(linecache.getlines(path, frame.f_globals), 1)
            for number, line in lines
            if line in written
        )
        ranked = [(count, -abs(call - first), first) for first, count in votes.items()]
        count, _, first = max(ranked, default=(0, 0, 0))
        if 2 * count > len(lines) and first > 0:
            return path, first
        frame = frame.f_back
    return None, 1


def gpu_source(source: Source, entry: str | None, scalars: str, caller: FrameType) -> GpuSource:
    if not isinstance(source, str | os.PathLike) or not isinstance(scalars, str):
        raise ArgumentError("a GPU kernel's source is a str or a Path, and `scalars` is a str")
    text = source if isinstance(source, str) else read_text(source)
    if entry is None:
        found = _ENTRY.findall(_COMMENT.sub("", text))
        if len(set(found)) != 1:
            raise ArgumentError(
                f"the source has {len(found)} kernels; name one in `entry`, and give a file as a "
                "pathlib.Path"
            )
        entry = found[0]
    file, line = _place_in_python(text, caller) if text is source else (os.fspath(source), 1)
    return GpuSource(text, entry, file, line, scalars)
