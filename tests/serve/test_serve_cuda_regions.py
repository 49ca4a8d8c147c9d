"""CUDA shared memory between this process and the server, both on the stand-in for CUDA."""

import base64

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from cuda_memory import SIZE, DeviceMemory
from cuda_support import STAND_IN_CUDA, stand_in_settings
from tritonclient.utils import InferenceServerException

from serving import Server, write_adder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for kind in ("CPU", "GPU"):
        write_adder(repository, kind, config=f"instance_group {{ kind: KIND_{kind} count: 1 }}")
    env = {name: str(setting) for name, setting in stand_in_settings().items() if setting}
    with Server("--model-repository", repository, "--allow-client-shm=true", env=env) as running:
        yield running


@pytest.mark.parametrize("model", ["CPU", "GPU"])
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_cuda_shared_memory(server, protocol, model):
    memory, contents = DeviceMemory(STAND_IN_CUDA), np.arange(SIZE // 4, dtype=np.float32)
    memory.write(contents)
    module = getattr(tritonclient, protocol)
    given, wanted = module.InferInput("x", [1, 4], "FP32"), module.InferRequestedOutput("y")
    given.set_shared_memory("r", 16, 4)
    with server.client(protocol) as client:
        client.register_cuda_shared_memory("r", base64.b64encode(memory.handle.raw), 0, SIZE)
        assert str(SIZE) in str(client.get_cuda_shared_memory_status("r"))
        wanted.set_shared_memory("r", 24, 32)
        client.infer(model, [given], outputs=[wanted])
        for size, offset in [(15, 32), (16, 52)]:
            wanted.set_shared_memory("r", size, offset)
            with pytest.raises(InferenceServerException, match="bytes"):
                client.infer(model, [given], outputs=[wanted])
        client.unregister_cuda_shared_memory("r")
        with pytest.raises(InferenceServerException, match="Unable to find"):
            client.infer(model, [given])
    contents[8:12] = contents[1:5] + 1
    np.testing.assert_equal(memory.read(), contents)
