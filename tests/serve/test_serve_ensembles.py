"""Ensembles, and several devices."""

import re
from queue import SimpleQueue

import numpy as np
import pytest
from tritonclient.grpc import InferRequestedOutput
from tritonclient.utils import InferenceServerException

from cli_support import value
from scheduling_support import (
    FOR_EVER,
    Caller,
    assert_same,
    batches_of,
    floats,
    link,
    node,
    parameter,
    step,
    tensor,
    write_config,
    write_counter,
    write_ensemble,
    write_layer,
    write_lookup,
)
from serving import PATIENCE, Server, make_inputs, wait_until, write_adder, write_model

CACHED = "response_cache { enable: true }"
ON_DEVICE = parameter("ingot.device", "opencl") + "instance_group { kind: KIND_GPU }\n"


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    repository = tmp_path_factory.mktemp("ensembles")
    for seed, name in enumerate("ab"):
        write_layer(repository, name, "max_batch_size: 4", seed=seed)
    write_layer(repository, "pair", batches_of(2))
    write_layer(repository, "unused", "max_batch_size: 4")
    write_layer(repository, "whole", tensor("input", "x", [-1, 4]) + tensor("output", "y", [-1, 4]))
    write_lookup(repository, "lookup", "max_batch_size: 4")
    write_ensemble(repository, "chain", [link("b", "middle", "y"), link("a", "x", "middle")])
    write_ensemble(repository, "nested", [link("chain", "x", "t"), link("chain", "t", "y")])
    write_ensemble(repository, "fork", [link("pair", "x", y) for y in "yz"], "yz", most=1)
    write_ensemble(repository, "pruned", [link("a", "x", "y"), link("unused", "x", "z")], "yz")
    write_ensemble(repository, "mixed", [link("whole", "x", "t"), link("b", "t", "y")])
    write_ensemble(repository, "any_count", [link("b", "x", "y")], most=0, dims=(-1, 4))
    write_ensemble(repository, "failing", [link("lookup", "x", "y")], dims=(1,), kind="INT64")
    write_layer(repository, "stuck", batches_of(8))
    write_ensemble(repository, "inner", [link("stuck", "x", "y")])
    write_ensemble(repository, "outer", [link("a", "x", "t"), link("inner", "t", "y")])
    write_layer(
        repository,
        "refusing",
        batches_of(8, "default_queue_policy { default_timeout_microseconds: 1000 }"),
    )
    write_ensemble(
        repository, "doomed", [link("stuck", "x", "y"), link("refusing", "x", "z")], "yz"
    )
    write_layer(repository, "narrow", "max_batch_size: 2 " + parameter("ingot.max-queue-size", "1"))
    write_ensemble(repository, "in_parts", [link("narrow", "x", "y")], most=0, dims=(-1, 4))
    write_ensemble(repository, "cached", [link("a", "x", "y")], more=CACHED)
    with Server("--model-repository", repository, "--cache-config=local,size=99999") as server:
        yield Caller(server, repository)


def through(caller, models, x):
    for model in models:
        x = caller.expected(model, {"x": x})["y"]
    return x


@pytest.mark.parametrize(
    ("ensemble", "models"), [("chain", "ab"), ("nested", "abab"), ("mixed", ["whole", "b"])]
)
def test_steps_run_in_the_order_of_their_tensors(caller, ensemble, models):
    arrays = [floats(1 + seed % 4, 4, seed=seed) for seed in range(40)]
    futures = [caller.start(ensemble, {"x": x}) for x in arrays]
    for x, future in zip(arrays, futures, strict=True):
        assert_same(future.result()["y"], through(caller, models, x))
    assert caller.statistics(ensemble)["inference_stats"]["queue"]["count"] >= 40


def test_independent_steps_are_under_way_together(caller):
    """Neither can run without the other in its batch."""
    got = caller.ask("fork", {"x": floats(1, 4)})
    for name in "yz":
        assert_same(got[name], through(caller, ["pair"], floats(1, 4)))
    assert caller.runs("pair") == {2: 1}


def test_a_step_that_no_wanted_output_needs_is_skipped(caller):
    got = caller.ask("pruned", {"x": floats(1, 4)}, outputs=[InferRequestedOutput("y")])
    assert list(got) == ["y"]
    assert caller.statistics("unused")["execution_count"] == 0


@pytest.mark.parametrize("count", [0, 3, 203])
def test_a_step_takes_any_number_of_rows(caller, count):
    x = floats(count, 4)
    assert_same(caller.ask("any_count", {"x": x})["y"], through(caller, "b", x))
    assert max(caller.runs("b"), default=0) <= 4


def test_an_error_names_its_step(caller):
    with pytest.raises(InferenceServerException, match=r"in ensemble 'failing', step 'lookup'.*77"):
        caller.ask("failing", {"x": np.array([[77]])})


def test_cancelling_and_failing_take_steps_out_of_their_queues(caller):
    future = caller.start("outer", {"x": floats(1, 4)})
    wait_until(lambda: caller.waiting("stuck") == 1)
    future.call.cancel()
    wait_until(lambda: caller.statistics("outer")["inference_stats"]["fail"]["count"] == 1)
    with pytest.raises(InferenceServerException, match="step 'refusing': Request timeout expired"):
        caller.ask("doomed", {"x": floats(1, 4)})
    assert caller.waiting("stuck") == 0


def test_parts_do_not_crowd_each_other_out(caller):
    x = floats(99, 4)
    assert_same(caller.ask("in_parts", {"x": x})["y"], through(caller, ["narrow"], x))


def test_a_cached_ensemble_runs_once(caller):
    for _ in range(3):
        got = caller.ask("cached", {"x": floats(2, 4)})
        assert_same(got["y"], through(caller, "a", floats(2, 4)))
    assert caller.statistics("cached")["execution_count"] == 1


def test_mismatches_fail_the_load_and_steps_follow_reloads(tmp_path):
    write_layer(tmp_path, "a", "max_batch_size: 4")
    cases = {
        "inconsistent data type": ([link("a", "x", "y")], {"kind": "INT32"}),
        "inconsistent shape": ([link("a", "x", "y")], {"dims": (5,)}),
        "only allows maximum batch size to be 4": ([link("a", "x", "y")], {"most": 8}),
        "no input 'z'": ([step("a", {"z": "x"}, {"y": "y"})], {}),
        "no output 'z'": ([step("a", {"x": "x"}, {"z": "y"})], {}),
    }
    for number, (steps, options) in enumerate(cases.values()):
        write_ensemble(tmp_path, f"bad{number}", steps, **options)
    write_ensemble(tmp_path, "good", [link("a", "x", "y")])
    with Server("--model-repository", tmp_path, "--model-control-mode=explicit") as server:
        client, x = server.client("grpc"), floats(2, 4)
        for number, message in enumerate(cases):
            with pytest.raises(InferenceServerException, match=rf"pbtxt:\d+.*step 'a'.*{message}"):
                client.load_model(f"bad{number}")
        client.load_model("good")
        write_layer(tmp_path, "a", "max_batch_size: 5", seed=8)
        client.load_model("a")
        caller = Caller(server, tmp_path)
        assert_same(caller.ask("good", {"x": x})["y"], through(caller, "a", x))


def test_tensors_stay_on_a_device_and_unlike_devices_share_a_model(tmp_path):
    write_layer(tmp_path, "a", "max_batch_size: 4 " + ON_DEVICE)
    write_layer(tmp_path, "b", "max_batch_size: 4 " + ON_DEVICE, seed=1)
    write_layer(tmp_path, "pair", batches_of(2) + ON_DEVICE)
    write_layer(tmp_path, "host", "max_batch_size: 4", seed=2)
    both = "max_batch_size: 4 instance_group { kind: KIND_CPU count: 1 } "
    write_layer(tmp_path, "both", both + ON_DEVICE, seed=3)
    ends = [value("x", ["n", 4])], [value("y", ["k", 4])]
    nodes = [node("Unique", ["x"], ["y"], axis=0)]
    config = tensor("input", "x", [-1, 4]) + tensor("output", "y", [-1, 4]) + ON_DEVICE
    write_model(tmp_path, "unique", nodes, *ends, config=config)
    routes = {
        "kept": "ab",
        "down": ["a", "host"],
        "either": ["a", "both"],
        "sized": ["unique", "b"],
    }
    for name, (first, second) in routes.items():
        write_ensemble(tmp_path, name, [link(first, "x", "t"), link(second, "t", "y")])
    write_ensemble(tmp_path, "merged", [link("a", "x", "t"), link("pair", "t", "y")], most=1)
    # PoCL's LLVM replaces the loading thread's signal stack, which ASan then fails to unmap.
    env = {"ASAN_OPTIONS": "use_sigaltstack=0:detect_leaks=0"}
    with Server("--model-repository", tmp_path, "--log-verbose=1", env=env) as server:
        caller = Caller(server, tmp_path)
        for name, models in routes.items():
            arrays = [floats(1 + seed % 4, 4, seed=seed) for seed in range(12)]
            futures = [caller.start(name, {"x": x}) for x in arrays]
            for x, future in zip(arrays, futures, strict=True):
                assert_same(future.result()["y"], through(caller, models, x))
        arrays = [floats(1, 4, seed=seed) for seed in range(2)]
        futures = [caller.start("merged", {"x": x}) for x in arrays]
        for x, future in zip(arrays, futures, strict=True):
            assert_same(future.result()["y"], through(caller, ["a", "pair"], x))
        before = server.log.count("in place on")
        caller.ask("kept", {"x": floats(2, 4)})
        assert re.findall(r"model '(\w+)' reads 'x' in place on opencl", server.log)[before:] == [
            "b"
        ]


def test_cached_answers_and_labels_follow_a_steps_reload(tmp_path):
    def write_step(amount, label):
        config = "max_batch_size: 4 " + tensor("output", "y", [4], more='label_filename: "labels"')
        (write_adder(tmp_path, "a", amount, config=config) / "labels").write_text(label)

    write_step(1, "cat")
    write_ensemble(tmp_path, "inner", [link("a", "x", "y")])
    write_ensemble(tmp_path, "outer", [link("inner", "x", "y")], more=CACHED)
    flags = "--model-control-mode=explicit", "--load-model=*", "--cache-config=local,size=99999"
    with Server(tmp_path, *flags) as server:
        caller = Caller(server, tmp_path)

        def best():
            wanted = [InferRequestedOutput("y", class_count=1)]
            return caller.ask("outer", {"x": np.zeros((1, 4), np.float32)}, outputs=wanted)["y"]

        assert best() == best() == b"1.000000:0:cat"
        write_step(2, "dog")
        caller.client.load_model("a")
        assert best() == best() == b"2.000000:0:dog"
        assert caller.statistics("outer")["inference_stats"]["cache_hit"]["count"] == 2


def test_a_sequence_stays_in_order_and_out_of_the_cache(tmp_path):
    """The first step has several instances, and takes longest over the first request."""
    write_counter(tmp_path, "count", "max_batch_size: 1 instance_group { count: 3 }")
    ends = [[value(name, ["n", 1], np.int64) for name in names] for names in ("xs", "y")]
    state = 'state { input_name: "s" output_name: "y" data_type: TYPE_INT64 dims: 1 }'
    config = f"max_batch_size: 1 sequence_batching {{ {state} "
    config += f"max_sequence_idle_microseconds: {FOR_EVER} }}" + tensor("output", "y", [1], "INT64")
    write_model(tmp_path, "sum", [node("Add", ["x", "s"], ["y"])], *ends, config=config)
    config = f'platform: "ensemble" max_batch_size: 1 {CACHED}'
    config += tensor("input", "x", [1], "INT64") + tensor("output", "y", [1], "INT64")
    steps = link("count", "x", "t") + link("sum", "t", "y")
    write_config(tmp_path, "both", config + f"ensemble_scheduling {{ {steps} }}")
    numbers, answers = [50_000] + [1, 2] * 300, SimpleQueue()
    with Server(tmp_path, "--cache-config=local,size=99999") as server:
        client = server.client("grpc")
        client.start_stream(lambda result, error: answers.put(error or result.as_numpy("y").item()))
        for index, number in enumerate(numbers):
            inputs = make_inputs("grpc", {"x": np.array([[number]])})
            for sequence in (7, "seven"):
                client.async_stream_infer(
                    "both", inputs, sequence_id=sequence, sequence_start=not index
                )
        client.stop_stream()
    assert [answers.get_nowait() for _ in numbers * 2] == np.cumsum(numbers).repeat(2).tolist()


def test_only_so_many_wait_for_their_turn(tmp_path):
    write_adder(tmp_path, "waits", config=batches_of(2))
    config = 'platform: "ensemble" max_batch_size: 1 '
    config += tensor("input", "x", [4]) + tensor("output", "y", [4])
    write_config(tmp_path, "line", config + f"ensemble_scheduling {{ {link('waits', 'x', 'y')} }}")
    arrays, answers = {"x": floats(1, 4)}, SimpleQueue()
    with Server(tmp_path) as server:
        caller, clients = Caller(server, tmp_path), [server.client("grpc") for _ in range(17)]
        for client, count in zip(clients, [1] + [256] * 16, strict=True):
            client.start_stream(lambda result, error: error or answers.put(result.as_numpy("y")))
            for _ in range(count):
                client.async_stream_infer("line", make_inputs("grpc", arrays), sequence_id=1)
        wait_until(lambda: caller.waiting("line") == 4096, "a full line")
        with pytest.raises(InferenceServerException, match="Exceeds maximum queue size"):
            caller.ask("line", arrays, sequence_id=1)
    for _ in range(4097):
        assert (answers.get(timeout=PATIENCE) == arrays["x"] + 1).all()
