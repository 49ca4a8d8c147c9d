"""TLS, keys, other origins, limits, HTTP's framing, and stopping."""

import contextlib
import gzip
import json
import queue
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from raw_clients import (
    PREFACE,
    awaits_reset,
    dial,
    frame,
    pings,
    read_all,
    read_reply,
    unfinished_rpc,
)
from serving import (
    PATIENCE,
    Server,
    infer,
    make_inputs,
    self_signed,
    wait_until,
    waiting_config,
    write_adder,
    write_echo,
)

X = np.arange(4, dtype=np.float32).reshape(1, 4)
BODY = json.dumps({"inputs": [{"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [0] * 4}]})
POST = "POST /v2/models/add/infer HTTP/1.1\r\nHost: localhost\r\n"
WHOLE = f"{POST}Content-Length: {len(BODY)}\r\n\r\n{BODY}"
LIMIT = 1 << 20


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    write_adder(folder, "add")
    write_echo(folder, "echo")
    write_adder(folder, "waits", config=waiting_config(600_000_000))
    return f"--model-repository={folder}"


@pytest.fixture(scope="module")
def server(models):
    limits = [f"--http-max-input-size={LIMIT}", f"--grpc-max-message-size={LIMIT}"]
    allowed = ["--allow-host=models.test", "--allow-origin=https://app.test"]
    with Server(models, *limits, *allowed) as running:
        yield running


# ---- HTTP's framing


def test_pipelined_chunked_and_half_closed(server):
    chunks = "".join(f"{len(part):x};a=b\r\n{part}\r\n" for part in (BODY[:20], BODY[20:]))
    chunked = f"{POST}Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\nA: b\r\n\r\n"
    refused = WHOLE.replace("/add/infer", "/add/wrong")
    link = dial(server.http_port, (WHOLE + chunked + refused) * 200)
    link.shutdown(socket.SHUT_WR)
    replies = read_all(link).split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"200", b"200", b"404"] * 200


def test_a_byte_at_a_time_after_continue(server):
    with dial(server.http_port) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in f"{POST}Expect: 100-continue\r\nContent-Length: {len(BODY)}\r\n\r\n":
            link.sendall(byte.encode())
        assert link.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        link.sendall(BODY.encode())
        assert read_reply(link)[0] == 200


@pytest.mark.parametrize(
    ("text", "status", "complaint"),
    [
        (f"{POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "one count"),
        (f"{POST}Content-Length: -1\r\n\r\n", 400, "one count"),
        (f"{POST}Content-Length : 1\r\n\r\n", 400, "Name: value"),
        (f"{POST}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "chunked"),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\nxyz\r\n", 400, "malformed"),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\nffffffff\r\n", 400, "--http-max-input-size"),
        (f"{POST}Content-Length: {1 << 50}\r\n\r\n", 400, "--http-max-input-size"),
        (f"{POST}Content-Encoding: br\r\n\r\n", 501, "gzip or deflate"),
        (f"{POST}Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc", 400, "not valid gzip"),
        (f"{POST}A: {'a' * 40_000}", 431, "32768"),
        ("GET /v2\n\n", 400, "CRLF"),
        (PREFACE, 400, "gRPC has a port"),
        (b"\x16\x03\x01", 400, "no TLS"),
    ],
    ids=lambda x: repr(x)[-20:],
)
def test_bad_framing(server, text, status, complaint):
    with dial(server.http_port, text) as link:
        got, body = read_reply(link)
    assert got == status
    assert complaint in json.loads(body)["error"]


def test_a_whole_url_from_a_proxy(server):
    with dial(server.http_port, WHOLE.replace("POST ", "POST http://localhost:1")) as link:
        assert read_reply(link)[0] == 200


def test_a_client_at_the_wrong_port_is_told_so(server):
    for path, port, advice in [
        ("/v2", server.grpc_port, "this port speaks gRPC"),
        ("/metrics", server.http_port, "a port of their own"),
        ("/v2/models", server.http_port, "/v2/repository/index"),
    ]:
        assert advice in json.loads(server.request("GET", path, port=port).body)["error"]


# ---- Limits


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_body_limit(server, protocol, compressed):
    key = "request_compression_algorithm" if protocol == "http" else "compression_algorithm"
    options = {key: "gzip"} if compressed else {}
    with server.client(protocol) as client:
        with pytest.raises(InferenceServerException, match=f"size of {LIMIT} bytes"):
            infer(client, "echo", {"x": np.zeros((1, 3 * LIMIT), np.float32)}, **options)
        fitting = np.zeros((1, LIMIT // 4 - 100), np.float32)
        assert infer(client, "echo", {"x": fitting}, **options).as_numpy("y").size == fitting.size


def test_gzip_of_several_members(server):
    body = gzip.compress(BODY[:9].encode()) + gzip.compress(BODY[9:].encode())
    assert server.json("/v2/models/add/infer", body, headers={"Content-Encoding": "gzip"})[
        "outputs"
    ]


def test_buffered_bytes_are_limited_and_given_back(models):
    def status():
        return server.request("POST", "/v2/models/add/infer", BODY + " " * 500_000).status

    def is_full():
        asking = f"{POST}Expect: 100-continue\r\nContent-Length: 500000\r\n\r\n"
        with dial(server.http_port, asking) as link:
            return link.recv(12) == b"HTTP/1.1 503"

    with Server(models, "--max-buffered-bytes=1000000") as server:
        with dial(server.http_port, f"{POST}Content-Length: 900000\r\n\r\n" + " " * 800_000):
            wait_until(is_full)
            assert status() == 503
            assert server.request("GET", "/v2/health/ready").status == 200
            with server.client("grpc") as client:
                assert client.is_server_live()
                with pytest.raises(InferenceServerException, match="--max-buffered-bytes"):
                    infer(client, "echo", {"x": np.zeros((1, 125_000), np.float32)})
        wait_until(lambda: status() == 200)
        assert {status() for _ in range(10)} == {200}


def test_connections_are_limited(models):
    with Server(models, "--max-connections=2") as server:
        with contextlib.ExitStack() as links:
            for port in (server.http_port, server.grpc_port) * 2:
                links.enter_context(dial(port))
            assert "--max-connections" in server.json("/v2", status=503)["error"]
            client = links.enter_context(server.client("grpc"))
            with pytest.raises(InferenceServerException, match="--max-connections"):
                client.is_server_live()
        wait_until(lambda: server.request("GET", "/v2").status == 200)


def test_server_enforces_the_grpc_deadline(server):
    link = dial(server.grpc_port, unfinished_rpc(**{"grpc-timeout": "50m"}))
    link.settimeout(20)  # Less than the patience with slow clients.
    assert b"\x014" in awaits_reset(link)


def test_a_busy_server_ends_no_call_before_its_deadline(server):
    """libevent's clock lags by some milliseconds, which shows when something else wakes it."""
    for _ in range(20):
        with dial(server.grpc_port, PREFACE + frame(4, 0, 0)) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pings(link, bytes(8))
            start = time.monotonic()
            link.sendall(unfinished_rpc(**{"grpc-timeout": "8m"}).removeprefix(PREFACE))
            while b"\x014" not in pings(link, bytes(8)):
                assert time.monotonic() < start + PATIENCE
            assert time.monotonic() >= start + 0.008


def test_the_rest_of_refused_messages_does_not_cost_the_connection(server):
    """From 1.67 on, nghttp2 takes each frame that crosses our reset for a sign of abuse."""
    with dial(server.grpc_port, unfinished_rpc(**{":path": "/wrong"})) as link:
        while frame(3, 0, 1, bytes(4)) not in pings(link, b"refused?"):
            pass
        link.sendall(frame(0, 0, 1, bytes(100)) * 30_000)
        pings(link, b"is open?")


def test_slow_clients_are_dropped(models):
    wide = np.zeros(8 << 20, np.float32)
    head = f'{{"inputs":[{{"name":"x","shape":[1,{wide.size}],"datatype":"FP32","parameters":'
    head += f'{{"binary_data_size":{wide.nbytes}}}}}],"parameters":{{"binary_data_output":true}}}}'
    large = POST.replace("add", "echo") + f"Inference-Header-Content-Length: {len(head)}\r\n"
    large += f"Content-Length: {len(head) + wide.nbytes}\r\n\r\n{head}"
    with Server(models, "--client-timeout-secs=1") as server:
        deaf = dial(server.http_port, large.encode() + wide.tobytes())
        deaf.recv(1)
        silent = [dial(server.http_port), dial(server.grpc_port, PREFACE[:5])]
        stalled = [dial(server.http_port, text) for text in (POST, WHOLE[:-1])]
        assert b"\x014" in awaits_reset(dial(server.grpc_port, unfinished_rpc()))
        assert all(read_all(link).startswith(b"HTTP/1.1 408") for link in stalled)
        assert all(len(read_all(link)) < 100 for link in silent)
        with dial(server.http_port, POST) as dripping:
            dripping.settimeout(0.1)

            def drip():
                with contextlib.suppress(TimeoutError):
                    dripping.sendall(b"a")
                    return dripping.recv(12)

            assert wait_until(drip) == b"HTTP/1.1 408"
        assert len(read_all(deaf)) < wide.nbytes


# ---- Who may call


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.test:8000"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Host": "rebound.test", "Origin": "http://rebound.test"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "models.test:8000"}, 200),
    ],
)
def test_other_origins_cannot_drive_it(server, headers, status):
    reply = server.request("POST", "/v2/models/add/infer", BODY, headers)
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (status, None)


@pytest.mark.parametrize("method", ["OPTIONS", "POST"])
def test_an_allowed_origin_is_told_so(server, method):
    reply = server.request(method, "/v2/models/add/infer", BODY, {"Origin": "https://app.test"})
    assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, "https://app.test")


def test_it_says_that_it_listens_on_loopback(server):
    assert f"HTTP on 127.0.0.1:{server.http_port} (loopback only" in server.log


def test_api_keys_and_restricted_groups(models, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbffirst\r\n# note\n\nsecond")
    flags = ["--http-restricted-api", "--grpc-restricted-protocol"]
    flags = [f"{flag}=statistics,logging:admin=yes" for flag in flags]
    flags.append(f"--api-key-file={tmp_path / 'keys'}")
    with Server(models, *flags, env={"INGOT_API_KEY": "third"}) as server:
        for protocol, admin in [("http", "admin"), ("grpc", "triton-grpc-protocol-admin")]:
            with server.client(protocol) as client:
                assert client.is_server_ready()
                for key in (None, "", "firs", "# note"):
                    headers = None if key is None else {"x-api-key": key}
                    with pytest.raises(InferenceServerException, match="API key"):
                        infer(client, "add", {"x": X}, headers=headers)
                for key in ("first", "second", "third"):
                    headers = {"authorization": f"Bearer {key}"}
                    assert infer(client, "add", {"x": X}, headers=headers).as_numpy("y")[0, 0] == 1
                with pytest.raises(InferenceServerException, match="is restricted"):
                    client.get_inference_statistics(headers=headers | {admin: "no"})
                assert client.get_inference_statistics(headers=headers | {admin: "yes"})
        assert server.request("GET", "/metrics", port=server.metrics_port).status == 401
        assert server.request("GET", "/v2/models/add/ready").status == 401
        assert server.request("GET", "/").status == 200


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-16", "\r\n"), ("utf-16-le", "\n"), ("ascii", "\r")]
)
def test_key_files_as_they_are_saved(tmp_path, encoding, line_end):
    (tmp_path / "keys").write_bytes(f"first {line_end}second".encode(encoding))
    with Server(tmp_path, "--api-key-file", tmp_path / "keys") as server:
        for key, status in (("f", 401), ("first", 200), ("second", 200)):
            server.json("/v2", status=status, headers={"X-API-Key": key})


def test_a_remark_does_not_become_a_key(tmp_path, cli):
    (tmp_path / "keys").write_text("first\r\n\r\nsecond # for the cameras")
    ports = [f"--{name}-port=0" for name in ("http", "grpc", "metrics")]
    result = cli("serve", tmp_path, *ports, "--api-key-file", tmp_path / "keys", status=1)
    assert "keys:3: an API key is ASCII with no spaces" in result.stderr


def test_a_key_in_the_environment_may_end_its_line(tmp_path):
    with Server(tmp_path, env={"INGOT_API_KEY": "secret\r\n"}) as server:
        server.json("/v2", status=401)
        server.json("/v2", headers={"X-API-Key": "secret"})


@pytest.mark.parametrize(
    ("flag", "key", "complaint"),
    [
        ("--allow-origin=https://app.test/", "k", "with no path"),
        ("--allow-origin=*", "k", "with no path"),
        ("--allow-host=models.test:8000", "k", "with no port"),
        ("--allow-host=models.test", "first second", "must be one key"),
        ("--allow-host=models.test", "\n", "is empty"),
    ],
)
def test_access_that_nobody_could_use_is_refused(tmp_path, flag, key, complaint):
    with pytest.raises(AssertionError, match=complaint):
        Server(tmp_path, flag, env={"INGOT_API_KEY": key})


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(models, identity, mutual):
    cert, key = identity
    context = ssl.create_default_context(cafile=cert)
    context.load_cert_chain(cert, key)
    flags = ["--tls-cert", cert, "--tls-key", key, *["--tls-client-ca", cert] * mutual]
    anonymous = {"ssl": True, "root_certificates": cert}
    options = {
        "http": {"ssl": True, "ssl_context_factory": lambda **_: context},
        "grpc": anonymous | {"private_key": key, "certificate_chain": cert},
    }
    x = np.arange(2_000_000, dtype=np.float32)[None]
    with Server(models, *flags, tls=context) as server:
        for protocol, secure in options.items():
            with server.client(protocol, **secure) as client:
                np.testing.assert_equal(infer(client, "echo", {"x": x}).as_numpy("y"), x)
        stranger = server.client("grpc", **(anonymous if mutual else {}))
        with stranger, pytest.raises(InferenceServerException):
            stranger.is_server_live()
        for port in (server.http_port, server.grpc_port):
            with dial(port, WHOLE) as link:
                assert "this port has TLS" in json.loads(read_reply(link)[1])["error"]


def test_tritons_flags_for_tls(models, identity):
    cert, key = identity
    flags = ["--grpc-use-ssl=true", "--grpc-server-cert", cert, "--grpc-server-key"]
    with (
        Server(models, *flags, key) as server,
        server.client("grpc", ssl=True, root_certificates=cert) as client,
    ):
        assert client.is_server_live()
    with pytest.raises(AssertionError, match="as the TLS key"):
        Server(models, *flags, cert)


# ---- Stopping


def test_sigterm_finishes_what_was_accepted(models):
    replies = queue.SimpleQueue()
    with Server(models) as server, ThreadPoolExecutor() as pool, server.client("grpc") as client:
        idle, begun = dial(server.http_port), dial(server.http_port, WHOLE[:-1])
        client.start_stream(lambda result, error: replies.put(error or result))
        client.async_stream_infer("waits", make_inputs("grpc", {"x": X}))
        unary = pool.submit(infer, client, "waits", {"x": X})
        plain = pool.submit(server.json, "/v2/models/waits/infer", BODY)
        wait_until(lambda: 'pending_request_count{model="waits",version="1"} 3' in server.metrics())
        stopped = pool.submit(server.stop)
        assert read_all(idle) == b""
        begun.sendall(b"}")
        assert read_all(begun).startswith(b"HTTP/1.1 200")
        assert plain.result()["outputs"][0]["data"] == [1] * 4
        for result in (unary.result(), replies.get(timeout=PATIENCE)):
            np.testing.assert_equal(result.as_numpy("y"), X + 1)
        assert "shutting down" in replies.get(timeout=PATIENCE).message()
        stopped.result()


def test_a_model_that_loads_while_it_stops_does_not_wait_either(tmp_path):
    write_adder(tmp_path, "add", config=waiting_config(600_000_000))
    load = "POST /v2/repository/models/add/load HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"
    with Server(tmp_path, "--model-control-mode=explicit") as server, ThreadPoolExecutor() as pool:
        begun = {text: dial(server.http_port, text[:-1]) for text in (load, WHOLE)}
        stopped = pool.submit(server.stop)
        wait_until(lambda: "stopping" in server.log)
        for text, link in begun.items():
            with link:
                link.sendall(text[-1].encode())
                assert read_reply(link)[0] == 200
        stopped.result()
