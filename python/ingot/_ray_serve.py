"""The replica of ingot.ray.deployment()."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ._engine import Engine
from ._errors import InputError, UnsupportedError
from ._ray_models import Parcel, pixels_of, plain_results


def _parse_inputs(body: bytes) -> dict[str, Any]:
    advice = 'send an object with a nested list for each input, as in {"x": [[1, 2]]}'
    try:
        inputs = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not JSON ({error}); {advice}") from None
    if not isinstance(inputs, dict):
        raise InputError(f"the body is no JSON object; {advice}")
    return inputs


class Replica:
    def __init__(self, parcel: Parcel) -> None:
        self._model = parcel.open()
        # Runs stay off the event loop, which answers health checks. They take turns, as each may
        # use all of the replica's cores.
        self._runner = ThreadPoolExecutor(max_workers=1)

    def _run(self, inputs: Any) -> Any:
        if isinstance(self._model, Engine):
            return self._model.run(inputs)
        return plain_results(self._model(pixels_of(inputs)))

    def _answer(self, body: bytes) -> tuple[str, int]:
        try:
            if not isinstance(self._model, Engine):
                return json.dumps({"results": self._run(body)}), 200
            return json.dumps(self._run(_parse_inputs(body)), default=np.ndarray.tolist), 200
        except (InputError, UnsupportedError) as error:
            return json.dumps({"error": str(error)}), 400

    async def __call__(self, request: Any) -> Any:
        from starlette.requests import Request
        from starlette.responses import Response

        loop = asyncio.get_running_loop()
        if not isinstance(request, Request):
            return await loop.run_in_executor(self._runner, self._run, request)
        text, status = await loop.run_in_executor(self._runner, self._answer, await request.body())
        return Response(text, status, media_type="application/json")
