"""HTTP and HTTP/2 written out by hand, for what a client library will not send."""

import http.client
import socket

from serving import PATIENCE

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def dial(port, sent=b""):
    link = socket.create_connection(("127.0.0.1", port), PATIENCE)
    link.sendall(sent.encode() if isinstance(sent, str) else sent)
    return link


def read_reply(link):
    reply = http.client.HTTPResponse(link)
    reply.begin()
    return reply.status, reply.read().decode()


def read_all(link):
    with link, link.makefile("rb") as file:
        return file.read()


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + payload


def unfinished_rpc(size=256, **more):
    """An HTTP/2 connection on which a message is begun, and never ended."""
    fields = {":method": "POST", ":scheme": "http", ":authority": "localhost"}
    fields |= {":path": "/inference.GRPCInferenceService/ModelInfer"}
    fields |= {"content-type": "application/grpc"} | more
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in fields.items())
    prefix = size.to_bytes(5, "big")
    return PREFACE + frame(4, 0, 0) + frame(1, 4, 1, block.encode()) + frame(0, 0, 1, prefix)


def awaits_reset(link):
    """Gives what comes before the stream is reset without an error."""
    received = b""
    with link:
        while frame(3, 0, 1, bytes(4)) not in received:
            received += (more := link.recv(4096))
            assert more
    return received


def pings(link, token):
    """Gives what the server sends before it answers a ping."""
    link.sendall(frame(6, 0, 0, token))
    received = b""
    while frame(6, 1, 0, token) not in received:
        received += (more := link.recv(4096))
        assert more, received
    return received
