from collections.abc import Callable
from typing import Any, TypeAlias, final, overload

from numpy.typing import NDArray

version: str

# The name, the type's name, the shape, and whether it is a sequence and an optional.
TensorRow: TypeAlias = tuple[str, str, list[int | str | None] | None, int, int]
_Options: TypeAlias = tuple[tuple[str, str], ...]
# What allocate() gave, an offset, a size and a shape.
_Span: TypeAlias = tuple[object, int, int, tuple[int, ...]]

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
    def run_on_card(
        self,
        inputs: tuple[Any, ...],
        place: Callable[[int, tuple[int, ...] | None], int | None],
        stream: int,
        warm_up: bool,
        /,
    ) -> tuple[Any, ...] | None:
        """An input may be (pointer, bytes, shape, owner). `place` gives an output's pointer."""
    def run_in_spans(
        self, inputs: list[_Span | None], outputs: list[_Span | None], /
    ) -> list[NDArray[Any] | None]:
        """Returns the outputs that have no span."""
    def warm_up(self, inputs: tuple[Any, ...], /) -> tuple[Any, ...] | None: ...
    def time_device(self, inputs: dict[str, Any], /) -> float | None:
        """The accelerator's seconds for one run."""
    def allocate(self, size: int, /) -> tuple[object, int]:
        """A buffer on the engine's device, and its pointer."""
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

# The class, its label, the score, and the box's left, top, right and bottom.
ResultRow: TypeAlias = tuple[int, str | None, float, float, float, float, float]
# The id, the class, the score, the corners, and the detection or -1.
TrackRow: TypeAlias = tuple[int, int, float, float, float, float, float, int]

@final
class Vision:
    def settings(self) -> tuple[str, bool, int, list[tuple[str, str | None]]]:
        """The description, whether it detects, the most pictures in a run, and each option."""
    def run(self, pictures: tuple[NDArray[Any], ...], /) -> list[tuple[object, list[ResultRow]]]:
        """Takes up to one batch. The object is what draw() needs of a picture's results."""
    def draw(self, pixels: NDArray[Any], results: object, /) -> None: ...

@final
class Tracker:
    def update(
        self, boxes: NDArray[Any], scores: NDArray[Any], class_ids: NDArray[Any], /
    ) -> list[TrackRow]:
        """Takes dense arrays of float32, float32 and int32."""
    def skip(self) -> list[TrackRow]: ...
    def reset(self) -> None: ...
    def remembers(self, track_id: int, /) -> bool: ...

def tracker(options: _Options, /) -> Tracker: ...
def vision(
    engine: Engine, options: _Options, labels_path: bytes | None, batches: bool, /
) -> Vision:
    """With `batches`, a variable batch goes up to the size that the engine is prepared for."""

def samples(
    paths: tuple[bytes, ...], hidden_folder: bytes, photo_options: _Options, /
) -> tuple[object, int]:
    """A handle, and the number of stray files. Messages leave the hidden folder out of names."""

def copy_buffer(buffer: object, dense: NDArray[Any], into_buffer: bool, /) -> None: ...
def read_dlpack(
    capsule: object, /
) -> tuple[int, tuple[int, ...], tuple[int, ...] | None, tuple[int, int, int]]:
    """The pointer, shape, strides and type."""

def make_dlpack(
    buffer: object, shape: tuple[int, ...], kind: tuple[int, int, int], device_number: int, /
) -> object: ...
def compare(
    engine_or_saved: object,
    candidate: Engine,
    samples: object,
    progress: Callable[[str, int, int], object] | None,
    /,
) -> str: ...
def evaluate(
    named_engines: tuple[tuple[bytes, Engine], ...],
    data: bytes,
    images: bytes,
    options: _Options,
    labels_path: bytes,
    threshold_given: bool,
    top_given: bool,
    progress: Callable[[str, int, int], object] | None,
    /,
) -> tuple[bool, int, int, str, list[tuple[float, float, int]]]:
    """Whether they detect, the photos, the strays, the labels' kind and scores. b"" is no path."""

def add_decoder(
    name: str,
    options: str,
    gives_classes: bool,
    candidates: Callable[[dict[str, NDArray[Any]], int, int], NDArray[Any]],
    /,
) -> None:
    """`candidates` must give a dense float32 array, with rows of corners, score and class."""

def decode_text(contents: bytes, /) -> str: ...
def read_picture(path: bytes, /) -> NDArray[Any]: ...
def encode_picture(pixels: NDArray[Any], as_png: bool, /) -> bytes: ...
def load(
    path_or_contents: bytes | NDArray[Any],
    options: _Options,
    progress: Callable[[str, int, int], object] | None,
    /,
) -> Engine: ...
def calibrate(
    model: Engine,
    samples: object | None,
    settings: _Options,
    options: _Options,
    photo_options: _Options,
    progress: Callable[[str, int, int], object] | None,
    /,
) -> tuple[Engine, str]:
    """The new engine, and the report as JSON."""

def register_operator(answer: Callable[..., Any], /, *members: object) -> None:
    """_kernel_native.py has the members' order."""

def load_plugin(path: bytes, /) -> None: ...
def clear_cache() -> int: ...
def set_log_handler(handler: Callable[[int, str], None] | None, level: int, /) -> None: ...
