"""Threads, fork(), signals and the interpreter's exit."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ingot
from cli_support import classifier_model
from sdk_support import COUNTER, FOR_EVER, RELU, python, rows


def pictures(count):
    return np.random.default_rng(count).random((count, 3, 32, 32), np.float32)


@pytest.fixture
def classifier(tmp_path):
    return classifier_model(tmp_path, ("n", 3, 32, 32))


@pytest.fixture
def counter(tmp_path):
    onnx.save(COUNTER, tmp_path / "counter.onnx")
    return tmp_path / "counter.onnx"


@pytest.mark.parametrize("threads", [1, 2])
def test_many_threads_share_an_engine(classifier, threads):
    engine = ingot.load(classifier, threads=threads)
    wanted = {count: engine(pictures(count)) for count in range(1, 6)}

    def work(index):
        if index % 17 == 0:
            ingot.clear_cache()
        assert_array_equal(engine(pictures(index % 5 + 1)), wanted[index % 5 + 1])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(300)))


def test_cancel_ends_an_endless_run():
    """This thread could not go on to cancel the run if that held the GIL."""
    engine = ingot.load(COUNTER)
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(engine, FOR_EVER, 0.0)
        assert engine(5, 1.0) == 6
        while not endless.done():
            engine.cancel()
            threading.Event().wait(0.01)
    assert isinstance(endless.exception(), ingot.CancelledError)
    assert engine(5, 1.0) == 6


def test_cancel_ends_a_run_that_is_still_being_set_up():
    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            engine.cancel()
            return True

    engine = ingot.load(RELU)
    with pytest.raises(ingot.CancelledError):
        engine.run({Name("x"): rows(1)})
    assert engine(rows(1)).shape == (1, 4)


def test_closing_while_threads_run(classifier):
    def work(engine, started):
        with pytest.raises(ingot.ClosedError):
            while True:
                assert_array_equal(engine(x), wanted)
                started.set()

    x = pictures(2)
    wanted = ingot.load(classifier)(x)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            engine, started = ingot.load(classifier), threading.Event()
            runs = [pool.submit(work, engine, started) for _ in range(4)]
            assert started.wait(60)
            engine.close()
            for run in runs:
                run.result()


def test_closing_from_inside_a_run(caplog):
    class Closer(logging.Handler):
        def emit(self, record):
            engine.close()

    with caplog.at_level(logging.DEBUG, "ingot"):
        engine, closer = ingot.load(RELU), Closer()
        logging.getLogger("ingot").addHandler(closer)
        try:
            assert_array_equal(engine(rows(2)), np.maximum(rows(2), 0))
        finally:
            logging.getLogger("ingot").removeHandler(closer)
    assert engine.closed


def test_fork_while_another_thread_runs(classifier):
    script = """
import os, signal, threading
engine, x = ingot.load(sys.argv[1], threads=2), np.ones((4, 3, 32, 32), np.float32)
wanted, done = engine(x), threading.Event()
def run():
    while not done.is_set():
        engine(x)
threading.Thread(target=run).start()
try:
    for _ in range(8):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            same = np.array_equal(engine(x), wanted)
            engine.close()
            fresh = ingot.load(sys.argv[1], threads=2)
            os._exit(0 if same and np.array_equal(fresh(x), wanted) else 1)
        print(os.waitpid(child, 0)[1], end="")
finally:
    done.set()
"""
    assert python(script, classifier).stdout == "0" * 8


def test_ctrl_c_stops_an_endless_loop(counter):
    script = f"""
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
engine = ingot.load(sys.argv[1])
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    engine({FOR_EVER}, 0.0)
except KeyboardInterrupt:
    print(engine(2, 0.0))
"""
    assert python(script, counter).stdout == "2.0\n"


def test_ctrl_c_stops_a_build(classifier):
    """The callback is a C function, so only the extension can notice the signal."""
    script = """
import functools, os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
stages, loading = [], True
def interrupt():
    while loading and "tuning" not in "".join(stages):
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
class Stages:
    write = stages.append
threading.Thread(target=interrupt).start()
try:
    ingot.load(sys.argv[1], tune=True, batch=64, progress=functools.partial(print, file=Stages))
except KeyboardInterrupt:
    stage, done, total = "".join(stages).splitlines()[-1].split()
    print(stage, int(done) < int(total) - 1)
loading = False
"""
    assert python(script, classifier).stdout == "tuning True\n"


def test_an_exception_in_progress_ends_the_load(classifier):
    with pytest.raises(ZeroDivisionError):
        ingot.load(classifier, progress=lambda *_: 1 / 0)


def test_exit_while_daemon_threads_run_and_log(classifier, counter):
    script = f"""
import threading, time
engine, counter = ingot.load(sys.argv[1], threads=2), ingot.load(sys.argv[2])
def run():
    while True:
        engine(np.ones((1, 3, 32, 32), np.float32))
for work in run, run, lambda: counter({FOR_EVER}, 0.0):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
sys.exit(7)
"""
    quiet = "import logging; logging.getLogger('ingot').handlers = [logging.NullHandler()]"
    environment = os.environ | {"INGOT_LOG": "debug"}
    assert python(quiet + script, classifier, counter, status=7, env=environment).stderr == ""
