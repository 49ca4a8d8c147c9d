"""Loads a server with pictures in shared memory. It needs no client library."""

import json
import re
import selectors
import socket
import time
from contextlib import ExitStack
from multiprocessing.shared_memory import SharedMemory
from typing import Any

from numpy.typing import NDArray


def post(path: str, body: dict[str, Any]) -> bytes:
    text = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n"
    return (head + text).encode()


def body_of(received: bytes) -> bytes | None:
    """None until the reply is whole."""
    head, ended, body = received.partition(b"\r\n\r\n")
    length = re.search(rb"\ncontent-length: *(\d+)", head, re.IGNORECASE)
    if not ended or len(body) < (int(length[1]) if length else 0):
        return None
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"the server answered {received[:400]!r}")
    return body


def receive(link: socket.socket) -> bytes:
    if not (piece := link.recv(1 << 16)):
        raise ConnectionError("the server closed a connection")
    return piece


def ask(port: int, request: bytes) -> Any:
    with socket.create_connection(("127.0.0.1", port), 60) as link:
        link.sendall(request)
        received = b""
        while (body := body_of(received)) is None:
            received += receive(link)
    return json.loads(body or "null")


def share_pictures(port: int, pictures: NDArray[Any]) -> list[dict[str, Any]]:
    """Gives the input that names each."""
    memory, size = SharedMemory(create=True, size=pictures.nbytes), pictures[0].nbytes
    try:
        assert memory.buf is not None
        memory.buf[: pictures.nbytes] = pictures.tobytes()
        region = {"key": f"/{memory.name}", "offset": 0, "byte_size": pictures.nbytes}
        ask(port, post("/v2/systemsharedmemory/region/pictures/register", region))
    finally:
        memory.close()
        memory.unlink()  # The server keeps it open.
    tensor = {"name": "PIXELS", "datatype": "UINT8", "shape": pictures.shape[1:]}
    place = {"shared_memory_region": "pictures", "shared_memory_byte_size": size}
    return [
        tensor | {"parameters": place | {"shared_memory_offset": i * size}}
        for i in range(len(pictures))
    ]


def answers_a_second(port: int, requests: list[bytes], clients: int, seconds: float) -> float:
    """Each client has one request under way. The first `seconds` warm up, and the time then counts
    over whole rounds of the clients, as a batch's answers all come at once."""
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for i in range(clients):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(link, selectors.EVENT_READ, (link, bytearray()))
            link.sendall(requests[i % len(requests)])
        answers, marks = 0, [(0, time.perf_counter())]
        while len(marks) < 3:
            for key, _ in selector.select():
                link, received = key.data
                received += receive(link)
                if body_of(received) is None:
                    continue
                received.clear()
                answers += 1
                link.sendall(requests[answers % len(requests)])
                is_settled = answers >= 3 * clients and answers % clients == 0
                if is_settled and time.perf_counter() > marks[-1][1] + seconds:
                    marks.append((answers, time.perf_counter()))
    (first, start), (last, end) = marks[1:3]
    return (last - first) / (end - start)
