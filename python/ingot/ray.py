"""Engines on a Ray cluster: over a Ray Data set, and as a Ray Serve deployment.

A model here is an Engine, a Classifier, a Detector, or whatever ingot.load() takes. It is sent to
the actors whole, so the nodes need none of its files. It may also be a function that each actor
calls as `model(device=..., threads=...)`, and that returns one of the first three.
"""

import importlib
from collections.abc import Mapping
from typing import Any

from ._errors import MissingPackageError
from ._ray_data import BatchScorer
from ._ray_models import AnyModel, Parcel
from ._ray_serve import Replica

__all__ = ["deployment", "map_batches"]


def _ray(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPackageError(
            f"cannot import {module} ({error}); run `pip install 'ray[data,serve]'`"
        ) from error


def map_batches(
    dataset: Any,
    model: AnyModel,
    *,
    inputs: Mapping[str, str] | str | None = None,
    keep_inputs: bool = False,
    batch_size: int = 32,
    num_cpus: float = 1,
    num_gpus: float = 0,
    device: str | None = None,
    **options: Any,
) -> Any:
    """Returns the data set with a model's results in new columns. Each actor has an engine.

    An Engine adds a column for each output. A Classifier or a Detector adds "results", and "error",
    which is null unless the picture could not be read.

    Args:
        dataset: A ray.data.Dataset.
        model: See the module's help.
        inputs: The column for each input that has no column of its own name; or just the column,
            if there is one input. Pictures are arrays, files' bytes or paths, by default in the
            first there is of "image", "bytes" and "path".
        keep_inputs: Keeps the columns that were read. Paths are always kept.
        batch_size: The most rows in one call. A model with a fixed batch takes them in turns.
        num_cpus: What Ray reserves for each actor, whose engine uses as many threads.
        num_gpus: Likewise. With any share of a card, the engine runs on it.
        device: Overrides that choice, such as with "opencl".
        options: Go to Dataset.map_batches(), such as compute=ray.data.ActorPoolStrategy(size=4).
    """
    # Through the object store, the model goes to each node once, and not with each actor.
    parcel = _ray("ray").put(Parcel(model, device))
    return dataset.map_batches(
        BatchScorer,
        fn_constructor_args=(parcel, inputs, keep_inputs),
        batch_format="pyarrow",
        batch_size=batch_size,
        num_cpus=num_cpus,
        num_gpus=num_gpus,
        **options,
    )


def deployment(
    model: AnyModel,
    *,
    num_cpus: float = 1,
    num_gpus: float = 0,
    device: str | None = None,
    **options: Any,
) -> Any:
    """Returns an application for ray.serve.run(). Each replica has an engine.

    Over HTTP, an Engine takes and gives a JSON object of nested lists by name, and a Classifier or
    a Detector takes a picture file. `handle.remote(x)` takes a dict of arrays, or a picture.

    Args:
        model: See the module's help.
        num_cpus, num_gpus, device: As in map_batches().
        options: Go to ray.serve.deployment(), such as num_replicas=2.
    """
    serve = _ray("ray.serve")
    resources = {"num_cpus": num_cpus, "num_gpus": num_gpus}
    options["ray_actor_options"] = resources | options.get("ray_actor_options", {})
    # Not by reference: a replica must be able to start again after this process has ended.
    return serve.deployment(Replica, **{"name": "ingot"} | options).bind(Parcel(model, device))
