"""Torch tensors, ingot.convert() and torch.compile(), with PyTorch as the oracle."""

import re
import subprocess
import sys
import tracemalloc

import ml_dtypes
import pytest

import ingot
from cli_support import echo_model
from manual.pages import pages, python_examples
from sdk_support import (
    RELU,
    ROOT,
    docstring_examples,
    run_docstring,
    write_example_files,
)

torch = pytest.importorskip("torch", reason="`make test-torch` runs these")
from ingot._torch_model import torchscript_function  # noqa: E402

nn, assert_close = torch.nn, torch.testing.assert_close
pytestmark = pytest.mark.torch


def network(seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(
        *[nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout()],
        *[nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)],
    )
    model[1].running_mean.normal_()
    return model.eval()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.query = nn.Embedding(50, 16), nn.Linear(16, 16)

    def forward(self, ids, mask, unused=None, *, scale=1.0):
        x = self.words(ids)
        scores = self.query(x) @ x.transpose(1, 2) + (mask[:, None] - 1) * 1e4
        states = scores.softmax(-1) @ x * scale
        return {"states": states, "loss": None, "pooled": (states[:, 0], states.mean(1))}


def test_tensors_in_give_tensors_out():
    engine, x = ingot.load(RELU), torch.randn(4, 3, requires_grad=True).T
    assert_close(engine(x), x.relu())
    assert_close(engine.run({"x": x})["y"], x.relu())
    for wrong, advice in (x.double(), r"x\.to\(torch.float32\)"), (x.to("meta"), r"\.cpu\(\)"):
        with pytest.raises(ingot.InputTypeError, match=advice):
            engine(wrong)


def test_tensors_are_not_copied():
    engine, x, y = ingot.load(RELU), torch.randn(250_000, 4), torch.empty(250_000, 4)
    tracemalloc.start()
    try:
        assert engine(x, out=y) is y
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10
    finally:
        tracemalloc.stop()
    assert_close(y, x.relu())


def test_autograd_sees_a_write_to_out():
    weight, buffer = torch.ones(2, 4, requires_grad=True), torch.zeros(2, 4)
    product = (weight * buffer).sum()
    ingot.load(RELU)(torch.ones(2, 4), out=buffer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_bfloat16_tensors(tmp_path):
    x = torch.randn(3).bfloat16()
    assert_close(ingot.load(echo_model(tmp_path, [3], ml_dtypes.bfloat16))(x), x)


def test_data_loader_workers():
    engine, items = ingot.load(RELU, threads=2), list(torch.randn(8, 4))
    wanted = engine(torch.stack(items))
    loader = torch.utils.data.DataLoader(
        items,
        batch_size=2,
        num_workers=2,
        collate_fn=lambda batch: engine(torch.stack(batch)),
        multiprocessing_context="fork",
    )
    assert_close(torch.cat(list(loader)), wanted)


def test_converts_as_in_eval_mode_and_leaves_the_module_alone(tmp_path, capfd):
    model, x = network().train(), torch.randn(1, 3, 16, 16)
    model[3].eval()
    engine = ingot.convert(model, x, threads=1)
    assert [m.training for m in model] == [True] * 3 + [False] + [True] * 3
    assert capfd.readouterr() == ("", "")
    assert [str(end) for end in engine.inputs + engine.outputs] == [
        "input: float32[1, 3, 16, 16]",
        "output: float32[1, 5]",
    ]
    engine.save(tmp_path / "engine")
    assert_close(ingot.load(tmp_path / "engine")(x), network()(x))


@pytest.mark.parametrize("dynamic", [True, {"input": {0: "n", 2: "h", -1: "w"}}, [[0, 2, 3]]])
@pytest.mark.parametrize("scripted", [False, True])
def test_variable_axes_from_an_example_of_batch_one(dynamic, scripted):
    model = torchscript_function("script")(network()) if scripted else network()
    engine, x = ingot.convert(model, torch.randn(1, 3, 16, 16), dynamic), torch.randn(3, 3, 9, 20)
    assert_close(engine(x), network()(x))
    assert engine.inputs[0].shape[1] == 3
    assert not isinstance(dynamic, dict) or engine.inputs[0].shape == ("n", 3, "h", "w")


def test_named_inputs_and_structured_outputs(caplog):
    caplog.set_level("INFO", "ingot")
    model, axes = Encoder(), {0: "batch", 1: "length"}
    example = {"mask": torch.ones(1, 6), "ids": torch.arange(6)[None], "unused": torch.ones(2)}
    engine = ingot.convert(model, example | {"scale": 2.0}, {"ids": axes, "mask": axes})
    assert [end.name for end in engine.inputs] == ["mask", "ids", "unused"]
    assert "through torch.export failed" not in caplog.text
    inputs = {"ids": torch.randint(50, (3, 11)), "mask": torch.ones(3, 11), "unused": torch.ones(2)}
    wanted = model(**inputs, scale=2.0)
    assert_close(
        engine.run(inputs),
        {"states": wanted["states"]} | {f"pooled_{i}": wanted["pooled"][i] for i in (0, 1)},
    )


def test_axes_that_vary_only_together():
    model = Function(lambda x: x @ x + x.T)
    engine, x = ingot.convert(model, torch.randn(3, 3), dynamic=True), torch.randn(5, 5)
    assert_close(engine(x), model(x))


def test_falls_back_to_a_trace(caplog, capfd):
    """torch.export refuses a branch on values. The trace also drops the input that is unused."""

    class Branching(nn.Module):
        def forward(self, unused, x):
            return x.exp() if x.isfinite().all() else x

    x = torch.randn(3)
    assert_close(ingot.convert(Branching(), (x, x))(x, -x), (-x).exp())
    assert re.search(r"WARNING.*the way that the example went at .*test_sdk_torch.py", caplog.text)
    assert capfd.readouterr() == ("", "")


class BySign(nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x * 3


def test_a_branch_on_values_is_refused_unless_it_is_kept():
    x = torch.ones(3)
    with pytest.raises(ingot.ConversionError, match=r"negated.*torch\.cond"):
        ingot.convert(BySign(), x)
    with_cond = Function(lambda x: torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x * 3, (x,)))
    for model in with_cond, torchscript_function("script")(BySign()):
        assert_close(ingot.convert(model, x)(-x), -3 * x)


@pytest.mark.parametrize(
    ("usual", "length"), [(lambda n: n < 20, 20), (lambda n: n > 1, 1), (lambda n: n != 5, 5)]
)
def test_a_branch_on_a_variable_length_is_refused(usual, length):
    model = Function(lambda x: x * 2 if usual(x.shape[0]) else x * 3)
    with pytest.raises(ingot.ConversionError, match=rf"with x \({length},\)"):
        ingot.convert(model, torch.ones(6), dynamic=True)


@pytest.mark.parametrize("in_place", [False, True])
def test_state_is_warned_of_and_put_back(caplog, in_place):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls = self.calls.add_(1) if in_place else self.calls + 1
            return -x

    model = nn.Sequential(Counting())
    assert ingot.convert(model, torch.ones(1))(torch.ones(1)) == -1
    assert "buffer '0.calls'" in caplog.text and model[0].calls == 0


def test_a_wrong_result_is_refused():
    calls = iter(range(100))
    drifting = Function(lambda x: x + next(calls))
    with pytest.raises(ingot.ConversionError, match=r"output 'output' is off by"):
        ingot.convert(drifting, torch.ones(2))
    assert ingot.convert(drifting, torch.ones(2), check=False)(torch.ones(2)).shape == (2,)


def test_a_length_that_was_fixed_unseen_is_refused():
    with pytest.raises(ingot.ConversionError, match=r"TorchScript: with x \(5,\)"):
        ingot.convert(Function(lambda x: x / float(len(x))), torch.ones(3), {"x": [0]})


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "message"),
    [
        (({"weight": 1}, torch.ones(1)), {}, ingot.ArgumentError, "model's class"),
        ((nn.ReLU(),), {}, ingot.ArgumentError, "no tensor"),
        ((nn.Linear(2, 2), torch.ones(3)), {}, ingot.ConversionError, "PyTorch cannot run"),
        ((nn.ReLU(), torch.ones(1), {"x": [0]}), {}, ingot.ArgumentError, r"'x'.*\['input'\]"),
        ((nn.ReLU(), torch.ones(1), {"input": [1]}), {}, ingot.ArgumentError, "axis 1"),
        ((nn.ReLU(), torch.ones(1), "batch"), {}, ingot.ArgumentError, "must be True"),
        ((nn.ReLU(), torch.ones(1)), {"input_names": ["a", "b"]}, ingot.ArgumentError, "needs 1"),
        ((nn.ReLU(), torch.ones(1)), {"device": "tpu"}, ingot.ArgumentError, "tpu"),
        ((nn.ReLU(), torch.ones(1)), {"thread": 1}, ingot.ArgumentError, "no option 'thread'"),
    ],
)
def test_wrong_arguments(arguments, options, kind, message):
    with pytest.raises(kind, match=message):
        ingot.convert(*arguments, **options)


@pytest.fixture
def convert_file(tmp_path):
    def run(*arguments, status=0):
        command = [sys.executable, "-m", "ingot", "convert", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    return run


def test_torchscript_file(convert_file, tmp_path):
    x = torch.randn(2, 3, 16, 16)
    torchscript_function("trace")(network(), x).save(tmp_path / "net.pt")
    printed = convert_file("net.pt", "--input-shapes", "images:[batch,3,16,16]")
    assert "images: float32[batch, 3, 16, 16]" in printed
    assert_close(ingot.load(tmp_path / "net.ingot").run({"images": x})["output"], network()(x))


def test_export_file_keeps_its_variable_axes(convert_file, tmp_path):
    example, shapes = (torch.randn(2, 3, 16, 16),), ({0: torch.export.Dim("batch")},)
    program = torch.export.export(network(), example, dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "net.pt2")
    assert '"engine": "net.onnx"' in convert_file("net.pt2", "-o", "net.onnx", "--json")
    x = torch.randn(5, 3, 16, 16)
    assert_close(ingot.load(tmp_path / "net.onnx")(x), network()(x))


def test_a_pickle_inside_an_export_file_is_not_opened(convert_file, tmp_path):
    from test_sdk_convert_command import MakesAFolder

    program = torch.export.export(nn.ReLU(), (torch.ones(2),))
    program._example_inputs = (MakesAFolder(),), {}
    torch.export.save(program, tmp_path / "net.pt2")
    assert "--trust-pickle" in convert_file("net.pt2", status=1)
    assert not (tmp_path / "opened").exists()


def test_checkpoints(convert_file, tmp_path):
    shapes, x = ("--input-shapes", "x:[1,3,16,16]"), torch.randn(1, 3, 16, 16)
    for zipped in False, True:
        options = {"_use_new_zipfile_serialization": zipped}
        torch.save({"epoch": 3, "model": network().state_dict()}, tmp_path / "w.pt", **options)
        assert "needs its model class" in convert_file("w.pt", *shapes, status=1)
        torch.save({"model": network(1), "ema": network()}, tmp_path / "net.pt", **options)
        assert "--trust-pickle" in convert_file("net.pt", *shapes, status=1)
    convert_file("net.pt", *shapes, "--trust-pickle")
    assert_close(ingot.load(tmp_path / "net.ingot")(x), network()(x))


@pytest.fixture(scope="session")
def entry_point():
    """Registers what pyproject.toml declares, as the build folder is not an installed package."""
    declaration = r'torch_dynamo_backends\]\n(\w+) = "([\w.]+):(\w+)"'
    name, module, function = re.search(declaration, (ROOT / "pyproject.toml").read_text()).groups()
    torch._dynamo.register_backend(getattr(__import__(module, fromlist=[function]), function), name)


@pytest.fixture
def engines_run(entry_point, monkeypatch):
    """The engine of each call."""
    torch._dynamo.reset()
    seen, call = [], ingot.Engine.__call__
    monkeypatch.setattr(ingot.Engine, "__call__", lambda e, *x: seen.append(e) or call(e, *x))
    return seen


def test_compile_with_changing_batches(engines_run):
    model = network()
    compiled = torch.compile(model, backend="ingot", options={"threads": 1})
    with torch.inference_mode():
        for batch in 2, 2, 3, 7, 4:
            x = torch.randn(batch, 3, 8, 8)
            assert_close(compiled(x), model(x))
    assert len(engines_run) == 5 and len(set(engines_run)) == 2
    assert all(len(engine.inputs) == 1 for engine in engines_run)
    assert engines_run[0].describe()["device"]["threads"] == 1


def test_compile_follows_the_weights(engines_run):
    first, second, x = network(), network(1), torch.randn(2, 3, 8, 8)
    with torch.no_grad():
        for model in first, second, first:
            assert_close(torch.compile(model, backend="ingot")(x), model(x))
        first.load_state_dict(second.state_dict())
        assert_close(torch.compile(first, backend="ingot")(x), second(x))
    assert len(engines_run) == 4 and len(set(engines_run)) == 3


def test_compile_follows_weights_made_in_inference_mode(engines_run):
    with torch.inference_mode():
        model, x = network(), torch.randn(2, 3, 8, 8)
        compiled = torch.compile(model, backend="ingot")
        for change in lambda: 0, lambda: 0, model[0].weight.neg_, model[1].running_mean[3].zero_:
            change()
            assert_close(compiled(x), model(x))
    assert len(set(engines_run)) == 3


def test_compile_keeps_a_write_that_at_first_changes_nothing(engines_run):
    compiled, x = torch.compile(lambda x: x.relu_() + 1, backend="ingot"), -torch.ones(3)
    compiled(torch.ones(3))
    compiled(x)
    assert_close(x, torch.zeros(3))


def test_compile_leaves_dropout_in_training_mode_to_pytorch(engines_run, caplog):
    compiled, x = torch.compile(nn.Sequential(nn.Dropout()), backend="ingot"), torch.ones(99)
    assert not torch.equal(compiled(x), compiled(x))
    assert "random numbers; is the model in eval mode?" in caplog.text


def encoder_layer(**options):
    layer = nn.TransformerEncoderLayer(16, 4, 24, batch_first=True, **options).eval()
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.4)
    return layer


def test_converts_pytorchs_own_transformer():
    layer, x = encoder_layer(), torch.randn(3, 9, 16)
    engine = ingot.convert(layer, torch.randn(1, 5, 16), dynamic=True)
    assert_close(engine(x), layer(x), atol=1e-4, rtol=0)
    assert torch.backends.mha.get_fastpath_enabled()


def test_compile_of_fused_attention(engines_run):
    after, before = encoder_layer(), encoder_layer(norm_first=True, activation="gelu")
    padding, causal = torch.arange(5) > torch.tensor([[4], [2]]), torch.ones(5, 5).triu(1).bool()

    def function(x):
        y = before(after(x, src_key_padding_mask=padding), causal)
        return after(y), *after.self_attn(y, y, y)

    with torch.no_grad():
        x = torch.randn(2, 5, 16)
        assert_close(torch.compile(function, backend="ingot")(x), function(x), atol=1e-4, rtol=0)
    assert engines_run


def test_compile_refuses_gradients(engines_run):
    model, x = network(), torch.randn(2, 3, 8, 8)
    y = torch.compile(model, backend="ingot")(x)
    assert_close(y, model(x))
    with pytest.raises(ingot.UnsupportedError, match="inference"):
        y.sum().backward()


def test_compile_across_a_graph_break_and_a_change_in_place(engines_run, caplog):
    def function(x, total):
        y, length = x.sin(), x.shape[0] * 2
        torch._dynamo.graph_break()
        return total.add_(y.sum() * length)

    compiled, total = torch.compile(function, backend="ingot", dynamic=True), torch.zeros(())
    for x in torch.randn(3), torch.randn(5):
        wanted = function(x, total.clone())
        compiled(x, total)
        assert_close(total, wanted)
    assert len(engines_run) == 2 and "in place" in caplog.text


EXAMPLES = {
    place: code
    for page in pages()
    for place, code in python_examples(page).items()
    if "import torch" in code and '"cuda"' not in code
}


@pytest.mark.parametrize("place", EXAMPLES)
def test_docs(place, engines_run, tmp_path, monkeypatch):
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[place], place, "exec"), {})


@pytest.mark.parametrize("name", docstring_examples(with_torch=True))
def test_docstrings(name):
    run_docstring(docstring_examples(with_torch=True)[name])


@pytest.mark.soak
def test_trained_resnet():
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    engine = ingot.convert(model, torch.randn(1, 3, 224, 224), dynamic={"x": {0: "batch"}})
    x = torch.randn(3, 3, 224, 224)
    assert_close(engine(x), model(x), atol=1e-3, rtol=0)


@pytest.mark.soak
def test_trained_distilbert_at_other_lengths():
    import transformers

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    engine = ingot.convert(model, tokenize("A fine film.", return_tensors="pt"), dynamic=True)
    for texts, labels in (
        (["Superb"], [1]),
        (["Dull, and far too long. " * 40, "I loved every minute of it."], [0, 1]),
    ):
        inputs = tokenize(texts, padding=True, return_tensors="pt")
        logits = engine.run(inputs)["logits"]
        assert_close(logits, model(**inputs).logits, atol=1e-3, rtol=0)
        assert logits.argmax(1).tolist() == labels
