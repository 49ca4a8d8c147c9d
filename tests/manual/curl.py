"""As much of curl as the manual uses, since `make test` does not install it. A refusal fails."""

import argparse
import http.client
import sys
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("url")
parser.add_argument("-H", action="append", default=[], dest="headers")
parser.add_argument("-d", "--data-binary", dest="body")
given = parser.parse_args()

address, path = given.url.split("/", 1)
assert address.startswith("127.0.0.1:"), f"{address} is not a server of the tests"
headers, body = dict(header.split(": ", 1) for header in given.headers), given.body
if body:
    body = Path(body[1:]).read_bytes() if body.startswith("@") else body.encode()
    headers.setdefault("Content-Type", "application/x-www-form-urlencoded")
connection = http.client.HTTPConnection(address, timeout=60)
connection.request("POST" if body else "GET", f"/{path}", body, headers)
reply = connection.getresponse()
print(reply.read().decode())
sys.exit(reply.status != 200)
