"""A program written against a release keeps working in every later one."""

import grpc
import pytest

import promises
from libingot import BUILD_DIR
from promises import ROOT, c_api, programs, python_api
from serving import Server

PROMISED = promises.read_list()


@pytest.fixture(scope="module")
def offered():
    return promises.present(BUILD_DIR)


def test_nothing_promised_is_gone(offered):
    lost = promises.broken(PROMISED, offered)
    assert not lost, "\n  ".join(["Programs may rely on these, so bring them back:", *lost])


def test_everything_public_is_promised(offered):
    new = sorted(offered - PROMISED)
    advice = (
        "These are new, and will be kept for good. If the names are right, run `make promises`:"
    )
    assert not new, "\n  ".join([advice, *new])


def test_every_promised_route_is_served(tmp_path):
    def is_served(method, path):
        if method == "gRPC":
            with grpc.insecure_channel(server.grpc_url) as channel:
                call = channel.stream_stream(path)(iter([b""]), timeout=60)
                try:
                    list(call)
                except grpc.RpcError as error:
                    return "there is no method" not in error.details()
                return True
        port = server.metrics_port if path == "/metrics" else None
        answer = server.request(method, path.replace("VERSION", "1"), port=port)
        return answer.status != 405 and b"there is no route" not in answer.body

    routes = [entry.split()[1:] for entry in sorted(PROMISED) if entry.startswith("route ")]
    invented = [["GET", "/v3"], ["PUT", "/v2"], ["gRPC", "/inference.GRPCInferenceService/Other"]]
    with Server(tmp_path, "--device=cpu") as server:
        assert [route for route in routes + invented if not is_served(*route)] == invented


def test_the_list_only_grows(tmp_path):
    (path := tmp_path / "list").write_text("# A heading\nold\nkept\n")
    assert promises.add_to_list({"kept", "new"}, path) == ["new"]
    assert promises.read_list(path) == {"old", "kept", "new"}


# The checks can fail: each of these edits a copy of the source, and sees what is reported.


def lost_by_edit(folder, file, old, new, entries):
    copy = folder / file
    copy.parent.mkdir(parents=True)
    text = (ROOT / file).read_text("utf-8")
    copy.write_text(text, "utf-8")
    before = set(entries(folder))
    assert old in text
    copy.write_text(text.replace(old, new), "utf-8")
    return promises.broken(before, set(entries(folder)))


def c_entries(root):
    return c_api.entries(root / "include", BUILD_DIR / "libingot.so")


@pytest.mark.parametrize(
    ("file", "old", "new", "entries", "sign"),
    [
        ("include/ingot.h", "size_t bytes,", "int bytes,", c_entries, "ingot_buffer_wrap("),
        ("include/ingot.h", "size_t bytes,", "size_t size,", c_entries, None),
        ("include/ingot.h", "ingot_version(", "ingot_release(", c_entries, "ingot_version(void)"),
        ("include/ingot.h", "_IO_ERROR = 4", "_IO_ERROR = 9", c_entries, "INGOT_IO_ERROR = 4"),
        ("include/ingot_plugin.h", "int width, height;", "int height, width;", c_entries, "width"),
        ("include/ingot_tracker.h", "} ingot_track;", "int x; } ingot_track;", c_entries, "fields"),
        ("apps/serve/protocol/routes.c", '"GET, POST"', '"GET"', programs.routes, "POST /v2/log"),
        ("apps/serve/protocol/routes.c", '"ModelReady"', '"Up"', programs.routes, "/ModelReady"),
        ("apps/video/settings/keys.c", "h264, ", "", programs.settings, "codec=h264"),
        ("src/base/log.c", '"INGOT_LOG"', '"INGOT_LEVEL"', programs.variables, "INGOT_LOG"),
    ],
)
def test_an_edit_of_the_source_is_judged(tmp_path, file, old, new, entries, sign):
    lost = lost_by_edit(tmp_path, file, old, new, entries)
    assert any(sign in entry for entry in lost) if sign else not lost


@pytest.mark.parametrize(
    ("later", "is_broken"),
    [
        (lambda model, device="cpu", *, tune=False, more=1: 0, False),
        (lambda model=None, device="cpu", *, tune=False: 0, False),
        (lambda path, device="cpu", *, tune=False: 0, True),
        (lambda model, threads=1, device="cpu", *, tune=False: 0, True),
        (lambda model, device="auto", *, tune=False: 0, True),
        (lambda model, device="cpu", *, tune=False, more: 0, True),
        (lambda model, device="cpu": 0, True),
    ],
)
def test_a_change_of_arguments_is_judged(later, is_broken):
    promised = set(python_api.arguments("load", lambda model, device="cpu", *, tune=False: 0))
    assert bool(promises.broken(promised, set(python_api.arguments("load", later)))) == is_broken


@pytest.mark.parametrize(
    "entry",
    [
        "flag build --no-tune",
        "flag serve --http-port VALUE",
        "flag video -o is --output",
        "option ingot_options_set precision=int8",
        "option ingot_tracker_set max-age",
        "python ingot.Engine.run takes inputs at 0",
        "python triton_python_backend_utils.Tensor.as_numpy",
    ],
)
def test_the_loss_of_any_kind_of_entry_is_seen(offered, entry):
    assert entry in promises.broken(PROMISED, offered - {entry})
    assert entry not in promises.broken(PROMISED, offered)
