"""Pictures in, labelled classes or boxes out."""

import inspect
import itertools
import json
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar, overload

from . import _native, _pictures
from ._engine import Engine, load
from ._errors import ArgumentError
from ._source import Model, Options, Path, existing_path, photo_option_text
from ._tensors import Array

Labels = Path | Iterable[str] | Mapping[int, str]
_Self = TypeVar("_Self", bound="_PictureModel")

_LOAD_OPTIONS = tuple(inspect.signature(load).parameters)[1:]
# One thread copies pictures about as fast as a large card runs them, and must also wait for it.
_BATCHES_UNDER_WAY = 4


class _HasPixels(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class _Batch(NamedTuple):
    pictures: list[Any]
    pixels: tuple[Array, ...]


class Box(NamedTuple):
    """Corners, in the pixels of the upright picture."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Result:
    """One class, or one object. Without labels, `label` is "class 7" and the like."""

    class_id: int
    label: str
    score: float
    box: Box | None

    def __str__(self) -> str:
        text = f"{self.score:.3f}  {self.label}"
        if self.box is None:
            return text
        return "{:<23}  ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(text, *self.box)


class Results(Sequence[Result]):
    """One picture's results, best first. A notebook shows them drawn on the picture.

    >>> results = ingot.Detector("detector.onnx", labels="coco.txt")("street.jpg")
    >>> people = [found.box for found in results if found.label == "person"]
    >>> results.save("boxes.jpg")

    Attributes:
        width, height: The size of the upright picture.
    """

    def __init__(
        self, found: Iterable[Result], picture: Any, pixels: Array, painter: Any, handle: object
    ) -> None:
        self._found = tuple(found)
        self.height: int = pixels.shape[0]
        self.width: int = pixels.shape[1]
        # A file is read again to be drawn, so that the results of a whole folder stay small.
        is_file = isinstance(picture, str | os.PathLike)
        self._picture = os.path.abspath(picture) if is_file else pixels
        self._painter, self._handle = painter, handle

    def __len__(self) -> int:
        return len(self._found)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | Sequence[Result]:
        return self._found[index]

    def draw(self) -> Array:
        """A new height x width x RGB array: the picture, with the results painted on it."""
        pixels = _pictures.as_pixels(self._picture).copy()
        self._painter.draw(pixels, self._handle)
        return pixels

    def save(self, path: Path) -> None:
        """Writes the drawing as a .jpg or a .png file."""
        _pictures.write(self.draw(), path)

    def _repr_png_(self) -> bytes:
        return _pictures.encode(self.draw(), as_png=True)

    def __repr__(self) -> str:
        return "\n".join(map(str, self._found)) or "nothing reaches the threshold"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets a plain tuple of the results."""
        return tuple, (self._found,)


def labels_text(labels: Iterable[str] | Mapping[int, str]) -> str:
    if isinstance(labels, Mapping):
        return json.dumps({str(key): str(name) for key, name in labels.items()})
    if not isinstance(labels, Iterable):
        raise ArgumentError(f"`labels` is a path, a list or a dict, not {type(labels).__name__}")
    return json.dumps([str(name) for name in labels])


def photo_settings(
    labels: Labels | None, options: Mapping[str, Any]
) -> tuple[Options, bytes | None]:
    """The options as the extension takes them, and the path of the labels if they are in a file."""
    settings = tuple(
        photo_option_text(*option) for option in options.items() if option[1] is not None
    )
    if isinstance(labels, str | os.PathLike):
        return settings, os.path.abspath(existing_path(labels))
    return settings if labels is None else (*settings, ("labels", labels_text(labels))), None


class _PictureModel:
    _detects: ClassVar[bool]

    def __init__(self, model: Model | Engine, labels: Labels | None = None, **options: Any) -> None:
        loading = {key: options.pop(key) for key in _LOAD_OPTIONS if key in options}
        if isinstance(model, Engine) and loading:
            raise ArgumentError(f"the engine is already loaded; give {[*loading]} to ingot.load()")
        self._given = photo_settings(labels, options)
        self._owns_engine = not isinstance(model, Engine)
        self.engine: Engine = model if isinstance(model, Engine) else load(model, **loading)
        self._bind_engine()
        self._description, detects, self._batch, in_force = self._vision.settings()
        self.settings: dict[str, str] = {
            key.replace("-", "_"): value for key, value in in_force if value is not None
        }
        if self.settings["head"] == "none":
            raise ArgumentError("head='none' gives no results; for raw outputs, call an Engine")
        if detects != self._detects:
            gives, fits = ("boxes", "Detector") if detects else ("classes", "Classifier")
            raise ArgumentError(f"the model gives {gives}; use ingot.{fits}, or name its `head`")

    def _bind_engine(self) -> None:
        self._is_accelerated = self.engine.describe()["device"]["name"] != "cpu"
        self._vision = _native.vision(self.engine._native, *self._given, self._is_accelerated)

    def _batches(self, pictures: Iterable[Any], bgr: bool) -> Iterator[_Batch]:
        remaining = iter(pictures)
        while some := list(itertools.islice(remaining, self._batch)):
            yield _Batch(some, tuple(_pictures.as_pixels(picture, bgr) for picture in some))

    def _run_overlapping(self, batches: Iterator[_Batch]) -> Iterator[Results]:
        """Some batches cross to the accelerator, or are decoded, while another runs."""
        under_way: deque[tuple[_Batch, Future[Any]]] = deque()
        with ThreadPoolExecutor(_BATCHES_UNDER_WAY) as threads:
            while True:
                for batch in itertools.islice(batches, _BATCHES_UNDER_WAY + 1 - len(under_way)):
                    under_way.append((batch, threads.submit(self._vision.run, batch.pixels)))
                if not under_way:
                    return
                batch, run = under_way.popleft()
                yield from self._results(batch, run.result())

    def _results(self, batch: _Batch, answers: list[Any]) -> Iterator[Results]:
        for picture, pixels, (handle, rows) in zip(*batch, answers, strict=True):
            found = [
                Result(
                    number, label or f"class {number}", score, Box(*box) if self._detects else None
                )
                for number, label, score, *box in rows
            ]
            yield Results(found, picture, pixels, self._vision, handle)

    @overload
    def __call__(self, pictures: Path | _HasPixels, *, bgr: bool = False) -> Results: ...
    @overload
    def __call__(self, pictures: Iterable[Any], *, bgr: bool = False) -> list[Results]: ...
    def __call__(self, pictures: Any, *, bgr: bool = False) -> Results | list[Results]:
        """The results for a picture; for a list or a four-axis array of them, a list of results.

        A picture is a path, a PIL picture, or a uint8 array or tensor. Files and PIL pictures are
        turned upright as their EXIF data says. `bgr` is for arrays from OpenCV.
        """
        if hasattr(pictures, "ndim"):
            several = pictures.ndim == 4
        else:
            several = isinstance(pictures, Iterable) and not isinstance(pictures, str | bytes)
        batches = self._batches(pictures if several else [pictures], bgr)
        # An iterator is not read ahead, as it may fill one array again and again.
        if (
            self._is_accelerated
            and several
            and isinstance(pictures, Sized)
            and len(pictures) > self._batch
        ):
            return list(self._run_overlapping(batches))
        results: list[Results] = []
        for batch in batches:
            results += self._results(batch, self._vision.run(batch.pixels))
        return results if several else results[0]

    def close(self) -> None:
        """Closes the engine, unless it was given already loaded."""
        if self._owns_engine:
            self.engine.close()

    def __getstate__(self) -> dict[str, Any]:
        """The pickle holds the labels, so another machine does not need their file."""
        settings, labels_path = self._given
        if labels_path is not None:
            settings += (("labels", self.settings["labels"]),)
        return vars(self) | {"_vision": None, "_given": (settings, None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind_engine()  # It may now be on another device.

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ingot.{type(self).__name__}: {self._description}>"


class Classifier(_PictureModel):
    """Names what pictures show. Many threads may call it at once.

    >>> classifier = ingot.Classifier("model.onnx", labels="classes.txt", top=3)
    >>> best = classifier("cat.jpg")[0]
    >>> label, score = best.label, best.score

    Args:
        model: What ingot.load() takes, or an Engine.
        labels: A file, a list, or a dict by class. The default is the model's own names.
        options: Those of ingot.load(), and the photo options of `ingot run`: `top`, `threshold`,
            `activation`, `size` (width, height), `resize`, `crop`, `mean`, `std` and so on.

    Attributes:
        engine: The engine that it runs.
        settings: The photo options in force.
    """

    _detects = False


class Detector(_PictureModel):
    """Finds objects in pictures. Many threads may call it at once.

    >>> detector = ingot.Detector("detector.onnx", labels="coco.txt", threshold=0.4)
    >>> for found in detector("street.jpg"):
    ...     left, top, right, bottom = found.box

    Its arguments and attributes are those of Classifier. `head`, `threshold` and `iou` are the
    photo options that matter most.
    """

    _detects = True
