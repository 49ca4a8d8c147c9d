"""A model's way to a Ray actor, and what the actor does with pictures."""

import os
from collections.abc import Callable
from typing import Any

from ._engine import Engine, PackedEngine, load
from ._errors import IngotError, PictureError
from ._pictures import as_pixels
from ._source import Model, option_text
from ._tensors import Array
from ._vision import Classifier, Detector, Results

Loaded = Engine | Classifier | Detector
AnyModel = Loaded | Model | Callable[..., Loaded]


def granted(device: str | None) -> tuple[str, int]:
    """The device and the threads for this actor. Ray reserves cores, but enforces nothing."""
    import ray

    resources = ray.get_runtime_context().get_assigned_resources()
    threads = max(int(resources.get("CPU", 1)), 1)
    # Ray sets CUDA_VISIBLE_DEVICES, so the first card is the actor's own.
    return device or ("cuda" if resources.get("GPU") else "cpu"), threads


class Parcel:
    """Unlike a pickled engine, it loads nothing on the way, or before its resources are known."""

    def __init__(self, model: AnyModel, device: str | None) -> None:
        self._device = device
        self._contents: PackedEngine | Callable[..., Loaded]
        self._wrapper: tuple[type[Classifier | Detector], dict[str, Any]] | None = None
        if isinstance(model, Classifier | Detector):
            self._wrapper = type(model), model.__getstate__() | {"engine": None}
            self._contents = model.engine._packed()
        elif isinstance(model, Engine):
            self._contents = model._packed()
        elif callable(model) and not hasattr(model, "state_dict"):
            self._contents = model
        else:
            with load(model, threads=1) as engine:  # type: ignore[arg-type]
                self._contents = engine._packed()

    def open(self) -> Loaded:
        device, threads = granted(self._device)
        if not isinstance(self._contents, PackedEngine):
            return self._contents(device=device, threads=threads)
        engine = self._contents.load(
            (option_text("device", device), option_text("threads", threads))
        )
        if self._wrapper is None:
            return engine
        kind, state = self._wrapper
        model = kind.__new__(kind)
        model.__setstate__(state | {"engine": engine})
        return model


def pixels_of(picture: Any) -> Array:
    """Also takes a file's bytes."""
    if not isinstance(picture, bytes):
        return as_pixels(picture)
    with open(os.memfd_create("picture"), "wb") as file:
        file.write(picture)
        file.flush()
        path = f"/proc/self/fd/{file.fileno()}"
        try:
            return as_pixels(path)
        except IngotError as error:
            raise PictureError(str(error).replace(repr(path), "the picture")) from None


def plain_results(results: Results) -> list[dict[str, Any]]:
    return [
        {"class_id": r.class_id, "label": r.label, "score": r.score}
        | ({} if r.box is None else {"box": list(r.box)})
        for r in results
    ]
