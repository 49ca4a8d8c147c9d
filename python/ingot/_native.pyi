from collections.abc import Callable
from typing import Any, TypeAlias, final, overload

from numpy.typing import NDArray

version: str

# The name, the type's name, the shape, and whether it is a sequence and an optional.
TensorRow: TypeAlias = tuple[str, str, list[int | str | None] | None, int, int]
_Options: TypeAlias = tuple[tuple[str, str], ...]

@final
class Engine:
    @overload
    def run(self, inputs: dict[str, Any], /) -> dict[str, Any] | None:
        """None means that an input is not a dense array of its type, or that a name is wrong."""
    @overload
    def run(
        self, inputs: tuple[Any, ...], buffers: tuple[NDArray[Any] | None, ...] = ..., /
    ) -> tuple[Any, ...] | None:
        """An output is its buffer if that could be written in place, else a new array."""
    def interface(
        self,
    ) -> tuple[list[TensorRow], list[TensorRow], list[TensorRow], list[str], list[tuple[str, str]]]:
        """The inputs, prepared inputs, outputs, overridable inputs and metadata."""
    def describe(self) -> str: ...
    def context_bytes(self) -> int: ...
    def save(self, path: bytes, /) -> None: ...
    def export(self, path: bytes, /) -> None: ...
    def cancel(self) -> None: ...
    def close(self) -> None: ...
    def is_closed(self) -> bool: ...

def load(
    path_or_contents: bytes | NDArray[Any],
    options: _Options,
    progress: Callable[[str, int, int], object] | None,
    /,
) -> Engine: ...
def clear_cache() -> int: ...
def set_log_handler(handler: Callable[[int, str], None] | None, level: int, /) -> None: ...
