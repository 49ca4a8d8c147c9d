"""The Python half of `ingot convert`. The program has already checked the flags' names."""

import json
import math
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from ._convert import require_pytorch
from ._engine import Engine
from ._errors import ArgumentError, FileError, IngotError, ModelError
from ._input_shapes import InputShape, parse_input_shapes
from ._log import print_to_stderr
from ._model_files import Kind, identify

_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130


def _tolerance(text: str | None) -> float | None:
    try:
        if text is None or 0 <= float(text) < math.inf:
            return None if text is None else float(text)
    except ValueError:
        pass
    raise ArgumentError(f"--tolerance takes a number such as 0.01, not {text!r}")


def _check_output(source: Path, output: Path) -> None:
    if output.exists() and output.samefile(source):
        raise FileError(
            f"will not write {str(output)!r}, as it is the input; choose another with -o"
        )
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        raise FileError(
            f"cannot write {str(output)!r}; give -o a file in a folder that you can write"
        )


def _check_request(source: Path, kind: Kind, shapes: list[InputShape], trusted: bool) -> None:
    if kind is Kind.PICKLE and not trusted:
        raise ModelError(
            f"{str(source)!r} is a pickle, and opening it can run any code; if you trust where it "
            "came from, add --trust-pickle"
        )
    if kind is not Kind.PROGRAM and not shapes:
        raise ArgumentError(
            f"{str(source)!r} does not record its inputs; add them, as in --input-shapes "
            "images:[1,3,640,640]"
        )


def _report(engine: Engine, output: Path, as_json: bool) -> None:
    if as_json:
        written = {"engine": str(output), "file_bytes": output.stat().st_size}
        print(json.dumps(engine.describe() | written, indent=2))
        return
    for title, infos in ("Input", engine.inputs), ("Output", engine.outputs):
        for info in infos:
            print(f"{title:<8}{info}")
    print(f"Wrote   {output}, whose results agree with PyTorch's")


def _convert(source: Path, flags: list[tuple[str, str]]) -> None:
    last = dict(flags)
    texts = [value for name, value in flags if name == "input-shapes"]
    shapes = parse_input_shapes(" ".join(texts)) if texts else []
    tolerance, trusted = _tolerance(last.get("tolerance")), "trust-pickle" in last
    kind = identify(source)
    _check_request(source, kind, shapes, trusted)
    output = Path(last.get("output", f"{source.stem}.ingot"))
    _check_output(source, output)
    require_pytorch()
    print(f"ingot: converting {source}", file=sys.stderr)
    with redirect_stdout(sys.stderr):  # The model's own code may print.
        from ._torch_files import convert_file

        engine = convert_file(source, kind, shapes, trusted, tolerance)
    (engine.export if output.suffix.lower() == ".onnx" else engine.save)(output)
    _report(engine, output, "json" in last)


def main(arguments: Sequence[str]) -> int:
    """Takes the file, then each flag's name and value."""
    print_to_stderr()
    try:
        _convert(Path(arguments[0]), list(zip(arguments[1::2], arguments[2::2], strict=True)))
    except (IngotError, OSError) as error:
        print(f"ingot: {error}", file=sys.stderr)
        return _WRONG_USAGE if type(error) is ArgumentError else _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
