"""The limits on what the server reads from a repository, and at its start."""

import base64

import pytest

from config_support import check, load, unload
from limits_page import capped_server, hollow, numbers, stated
from python_support import write_script
from scheduling_support import link, parameter, step, tensor, write_ensemble
from serving import Server, write_adder

BODY = {"inputs": [{"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [0] * 4}]}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return write_adder(tmp_path_factory.mktemp("repository"), "add").parent


@pytest.fixture(scope="module")
def server(repository):
    with capped_server(repository, "--model-control-mode=explicit") as running:
        yield running


@pytest.fixture
def configure(server, repository):
    """Loads an adder with this configuration, and gives the refusal if there is to be one."""

    def run(config, status=200):
        write_adder(repository, "configured", config=config)
        return load(server, "configured", status)

    return run


def test_size_of_a_configuration(configure):
    most, blocks = numbers("A config.pbtxt; its blocks")
    configure("#".ljust(most))
    assert f"limit of {most >> 20} MiB" in configure("#".ljust(most + 1), 400)
    # A parameter is two blocks.
    parameters = "".join(parameter(f"key{i}", "") for i in range(blocks // 2))
    configure(parameters)
    assert f"at most {blocks} blocks" in configure(parameters + "dynamic_batching {}", 400)


def test_instances(configure, tmp_path):
    most = stated("Instances of a model")
    write_adder(tmp_path, "many", config=f"instance_group {{ count: {most} }}")
    assert check(tmp_path)[0]["many"]["valid"]
    assert f"to {most} instances" in configure(f"instance_group {{ count: {most + 1} }}", 400)


def test_a_warm_up(configure):
    _, most = numbers("Crops of a request; an input of a warm-up")
    sample = f"data_type: TYPE_FP32 dims: [{most // 16 + 1}, 4] zero_data: true"
    config = f'model_warmup {{ batch_size: 1 inputs {{ key: "x" value {{ {sample} }} }} }}'
    assert f"over {most >> 30} GiB" in configure(tensor("input", "x", [-1, 4]) + config, 400)


def test_labels_and_scripts(server, repository, configure):
    labels, script = numbers("A model's label file; its model.py")
    path = write_adder(repository, "configured") / "labels.txt"
    config = "max_batch_size: 1 " + tensor("output", "y", [4], more='label_filename: "labels.txt"')
    path.write_bytes(b"a\nb\nc\nd".ljust(labels, b"d"))
    configure(config)
    hollow(path, labels + 1)
    assert f"limit of {labels >> 20} MiB" in configure(config, 400)
    hollow(write_script(repository, "script", "pass"), script + 1)
    assert f"limit of {script >> 20} MiB" in load(server, "script", 400)


def test_files_in_a_load_request(server, repository):
    def upload(names, status=200):
        model = base64.b64encode((repository / "add/1/model.onnx").read_bytes()).decode()
        files = {"file:1/model.onnx": model} | {f"file:{name}": "" for name in names}
        return load(server, "sent", status, config="{}", **files)

    most, depth = numbers("Files in a load request; their folders' depth")
    upload([*(f"f{i}" for i in range(most - 2)), "/".join("d" * depth)])
    assert f"at most {most} files" in upload([f"f{i}" for i in range(most)], 400)
    assert f"at most {depth} deep" in upload(["/".join("d" * (depth + 1))], 400)
    unload(server, "sent")


def test_ensembles(server, repository):
    def chain(name, models):
        ends = ["x", *(f"t{i}" for i in range(1, len(models))), "y"]
        write_ensemble(repository, name, map(link, models, ends, ends[1:]), most=1)
        return name

    def nest(prefix, count):
        names = ["add", *(f"{prefix}{i}" for i in range(count))]
        return [chain(names[i + 1], [names[i]]) for i in range(count)][-1]

    def wide(name, count):
        inputs = {f"x{i}": "x" for i in range(count - 1)}
        write_ensemble(repository, name, [step("add", inputs, {"y": "y"})], most=1)
        return name

    steps, tensors, depth = numbers("An ensemble's steps; its tensors; ensembles within ensembles")
    load(server, chain("long", ["add"] * steps))
    assert server.json("/v2/models/long/infer", BODY)["outputs"][0]["data"] == [steps] * 4
    assert f"to {steps} steps" in load(server, chain("longer", ["add"] * (steps + 1)), 400)
    assert "'x0'" in load(server, wide("wide", tensors), 400)  # The adder has no such input.
    assert f"at most {tensors} tensors" in load(server, wide("wider", tensors + 1), 400)
    load(server, nest("deep", depth))
    assert f"at most {depth} deep" in load(server, nest("deeper", depth + 1), 400)


def test_the_file_of_keys(tmp_path):
    most, keys = stated("The file of API keys"), tmp_path / "keys"
    keys.write_text("#".ljust(most - 7) + "\nsecret")
    with Server(tmp_path, "--api-key-file", keys) as server:
        server.json("/v2", headers={"X-API-Key": "secret"})
    with pytest.raises(AssertionError, match=f"over {most >> 20} MiB"):
        Server(tmp_path, "--api-key-file", hollow(keys, most + 1))
