"""The actor of ingot.ray.map_batches()."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._engine import Engine
from ._errors import FileError, InputError, InputNameError, InputShapeError, UnsupportedError
from ._ray_models import pixels_of, plain_results
from ._tensors import Array
from ._vision import Classifier, Detector

Columns = dict[str, Any]  # Arrow's arrays by name.
_PICTURE_COLUMNS = ("image", "bytes", "path")


def _read_column(table: Any, name: str) -> Array:
    from ray.data.block import BlockAccessor

    if name not in table.column_names:
        raise InputNameError(
            f"the data set has no column {name!r}, only {table.column_names}; name the right one "
            "in `inputs`"
        )
    column: Array = BlockAccessor.for_block(table).to_numpy([name])[name]
    return column


def _input_columns(engine: Engine, inputs: Mapping[str, str] | str | None) -> dict[str, str]:
    needed = {info.name: info.name for info in engine.inputs if not info.is_optional}
    if not isinstance(inputs, str):
        return needed | dict(inputs or {})
    if len(needed) != 1:
        raise InputNameError(f"the model takes {[*needed]}; give `inputs` a column for each")
    return dict.fromkeys(needed, inputs)


def _fixed_batch(engine: Engine) -> int | None:
    lengths = (info.shape[0] for info in engine.inputs if info.shape)
    return next((length for length in lengths if isinstance(length, int)), None)


def _is_ragged(column: Array) -> bool:
    """Ray gives rows that differ in shape as an array of arrays."""
    return column.dtype == object and column.ndim == 1 and isinstance(column[0], np.ndarray)


def _run_rows(engine: Engine, rows: dict[str, Array], count: int, size: int) -> dict[str, Array]:
    """Runs `count` rows as a batch of `size`, which the last row fills up."""
    arrays = {name: np.stack(list(x)) if _is_ragged(x) else x for name, x in rows.items()}
    if count < size:
        picks = np.minimum(np.arange(size), count - 1)
        arrays = {name: x[picks] for name, x in arrays.items()}
    outputs = engine.run(arrays)
    for name, output in outputs.items():
        if not isinstance(output, np.ndarray) or output.shape[:1] != (size,):
            raise InputShapeError(
                f"output {name!r} has no row for each of the {size} that went in, so it cannot be "
                "a column; leave it out with `outputs` in ingot.load()"
            )
    return {name: output[:count] for name, output in outputs.items()}


def _joined(parts: list[Array]) -> Any:
    if len({part.shape[1:] for part in parts}) > 1:
        return [row for part in parts for row in part]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _run_engine(engine: Engine, arrays: dict[str, Array], count: int) -> Columns:
    from ray.data.block import BlockAccessor

    fixed = _fixed_batch(engine)
    step = 1 if any(map(_is_ragged, arrays.values())) else fixed or count
    parts = []
    for start in range(0, count, step):
        rows = {name: x[start : start + step] for name, x in arrays.items()}
        taken = min(step, count - start)
        parts.append(_run_rows(engine, rows, taken, fixed or taken))
    outputs = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    table = BlockAccessor.for_block(BlockAccessor.batch_to_block(outputs)).to_arrow()
    return dict(zip(table.column_names, table.columns, strict=True))


def _run_pictures(model: Classifier | Detector, pictures: Array) -> Columns:
    import pyarrow as pa

    pixels = []
    errors: list[str | None] = []
    for picture in pictures:
        try:
            pixels.append(pixels_of(picture))
            errors.append(None)
        except (InputError, FileError, UnsupportedError) as error:
            errors.append(str(error))
    found = iter(model(pixels))
    # The types are spelled out, as a batch with no box or no error would not show them.
    fields = [("class_id", pa.int64()), ("label", pa.string()), ("score", pa.float64())]
    fields += [("box", pa.list_(pa.float64()))] * isinstance(model, Detector)
    results = [[] if error else plain_results(next(found)) for error in errors]
    return {
        "results": pa.array(results, pa.list_(pa.struct(fields))),
        "error": pa.array(errors, pa.string()),
    }


class BatchScorer:
    def __init__(self, parcel: Any, inputs: Mapping[str, str] | str | None, keep: bool) -> None:
        import ray

        self._model = (ray.get(parcel) if isinstance(parcel, ray.ObjectRef) else parcel).open()
        self._inputs, self._keeps_inputs = inputs, keep

    def _picture_column(self, names: list[str]) -> str:
        if isinstance(self._inputs, Mapping):
            raise InputNameError("a picture model reads one column; give `inputs` just its name")
        return self._inputs or next((name for name in _PICTURE_COLUMNS if name in names), "image")

    def __call__(self, table: Any) -> Any:
        """Takes and gives Arrow, so that the other columns keep their types and nulls."""
        if isinstance(self._model, Engine):
            columns = _input_columns(self._model, self._inputs)
            arrays = {name: _read_column(table, column) for name, column in columns.items()}
            added, used = _run_engine(self._model, arrays, len(table)), {*columns.values()}
        else:
            name = self._picture_column(table.column_names)
            pictures = _read_column(table, name)
            added = _run_pictures(self._model, pictures)
            used = set() if "string" in str(table.schema.field(name).type) else {name}
        kept = [name for name in table.column_names if self._keeps_inputs or name not in used]
        table = table.select(kept)
        for name, column in added.items():
            if name in kept:
                raise InputNameError(
                    f"the results would replace the column {name!r}; rename it first"
                )
            table = table.append_column(name, column)
        return table
