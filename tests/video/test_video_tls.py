"""Servers' certificates, with real servers behind a TLS front on loopback."""

import functools
import http.server
import json
import os
import select
import shutil
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from live_support import free_port, rtsp_server
from scenes import PROGRAM, crossing, encode, ffmpeg, run, started, wait_for
from serving import self_signed

FRAMES, ONCE = 10, ("--set=attempts=0", "--jsonl=-")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    clip = encode(folder / "clip.mp4", crossing(FRAMES), "-bf", "0", "-movflags", "faststart")
    ffmpeg("-i", clip, "-c", "copy", "-hls_playlist_type", "vod", folder / "clip.m3u8")
    return folder


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def anothers(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"), "DNS:camera.test")


@contextmanager
def in_thread(server):
    with server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@contextmanager
def tls_front(port, identity):
    """Passes connections on to `port`. Gives its own address, and what clients have said."""
    context, heard = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(*identity)

    def relay(link, *_):
        with suppress(OSError), context.wrap_socket(link, server_side=True) as client:
            data = client.recv(1 << 16)
            if not data:
                return
            heard.append(data)
            with socket.create_connection(("127.0.0.1", port)) as server:
                ends, source = {client: server, server: client}, client
                while data:
                    ends[source].sendall(data)
                    source = select.select(list(ends), [], [])[0][0]
                    data = source.recv(1 << 16)

    with in_thread(socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay)) as own:
        yield f"127.0.0.1:{own}", heard


class Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "?to=" not in self.path:
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", self.path.partition("?to=")[2])
        return self.end_headers()


@pytest.fixture(scope="module")
def web_port(site):
    handler = functools.partial(Files, directory=site)
    with in_thread(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as port:
        yield port


@pytest.fixture(params=["https", "redirected", "segments", "rtsps", "rtmps"])
def source(request, site, web_port, tmp_path):
    """A server's port, and the URL that leads to it through a front."""
    port, plain = free_port(), f"http://127.0.0.1:{web_port}"

    def playlist(front):
        text = (site / "clip.m3u8").read_text().replace("clip0", f"https://{front}/clip0")
        (site / "elsewhere.m3u8").write_text(text)
        return f"{plain}/elsewhere.m3u8"

    if request.param == "rtsps":
        with rtsp_server(port, site / "clip.mp4", tmp_path):
            yield port, "rtsps://{}/camera".format
    elif request.param == "rtmps":
        endless = "-re", "-stream_loop", -1, "-i", site / "clip.mp4"
        command = "ffmpeg", "-nostdin", *endless, "-c", "copy", "-f", "flv", "-listen", 1
        with started([*command, f"rtmp://127.0.0.1:{port}/a/b"], tmp_path / "rtmp.log"):
            # It serves one connection, so trying one would use it up.
            wait_for(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
            yield port, "rtmps://{}/a/b".format
    elif request.param == "segments":
        yield web_port, playlist
    else:
        start = f"{plain}/a.mp4?to=" * (request.param == "redirected")
        yield web_port, (start + "https://{}/clip.mp4").format


def assert_plays(folder, *arguments):
    log = folder / "video.log"
    with started([PROGRAM, *arguments, *ONCE], log) as process:
        wait_for(lambda: '"label":"red"' in log.read_text() or process.poll() is not None)
    assert '"label":"red"' in log.read_text()


def test_only_a_trusted_server_is_spoken_to(finder, source, ours, anothers, tmp_path):
    port, url = source
    for identity, flags, cause in [
        (ours, [], "is not trusted"),
        (anothers, ["--tls-ca", anothers[0]], "is for another host"),
    ]:
        with tls_front(port, identity) as (front, heard):
            said = run(finder, url(front), *ONCE, *flags, status=1).stderr
        assert cause in said and "--no-tls-verify" in said, said
        assert not heard
    with tls_front(port, ours) as (front, _):
        assert_plays(tmp_path, finder, url(front), "--tls-ca", ours[0])


@pytest.mark.parametrize("source", ["https", "rtsps"], indirect=True)
def test_the_check_can_be_turned_off(finder, source, anothers, tmp_path):
    port, url = source
    with tls_front(port, anothers) as (front, _):
        assert_plays(tmp_path, finder, url(front), "--no-tls-verify")


def test_each_source_has_its_own_settings(finder, web_port, ours, tmp_path):
    shutil.copy(ours[0], tmp_path / "证书 1.pem")
    settings = {"trusted": "tls-ca = 证书 1.pem", "unchecked": "tls-verify = no", "usual": ""}
    with tls_front(web_port, ours) as (front, _):
        uri = f"uri = https://{front}/clip.mp4"
        groups = [f"[source {name}]\n{uri}\n{own}\n" for name, own in settings.items()]
        (tmp_path / "site.ini").write_text("".join(groups), "utf-8")
        summary = json.loads(run(tmp_path / "site.ini", finder, "--json", status=1).stdout)
    frames = {stream["name"]: stream["frames"] for stream in summary["streams"]}
    assert frames == {"trusted": FRAMES, "unchecked": FRAMES, "usual": 0}


def test_a_file_without_certificates_is_refused_at_once(finder, ours, tmp_path):
    check = functools.partial(run, finder, "a.mp4", "--check", "--tls-ca")
    assert "No such file" in check(tmp_path / "absent.pem", status=1).stderr
    text = Path(ours[0]).read_text()
    faults = {
        "no certificate in PEM form": ssl.PEM_cert_to_DER_cert(text),
        "private key": Path(ours[1]).read_bytes(),
        "cut short": text[:200].encode(),
        "UTF-16": text.encode("utf-16"),
    }
    for cause, contents in faults.items():
        (tmp_path / "ca.pem").write_bytes(contents)
        assert cause in check(tmp_path / "ca.pem", status=2).stderr
    os.mkfifo(tmp_path / "fifo")
    assert "is a pipe" in check(tmp_path / "fifo", status=2).stderr
