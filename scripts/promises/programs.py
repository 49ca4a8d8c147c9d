"""The programs' commands, flags, settings, environment variables and routes."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def flags(program: Path) -> Iterator[str]:
    """From the help, which is printed from the tables that the parser uses."""
    for command in re.findall(r"(?m)^  ([a-z]+) ", output_of(program, "--help")):
        yield f"command {command}"
        text = output_of(program, command, "--help")
        # A switch is followed by two blanks, and a flag with a value by that value's name.
        for letter, name, value in re.findall(r"(?m)^  (?:(-\w), )?(--[\w-]+) (\S?)", text):
            yield f"flag {command} {name}{' VALUE' * bool(value)}"
            if letter:
                yield f"flag {command} {letter} is {name}"


def settings(root: Path) -> Iterator[str]:
    """The keys in the tables of the video pipeline's own INI files."""
    text = (root / "apps/video/settings/keys.c").read_text("utf-8")
    for group, table in re.findall(r"(?s)key_spec (\w+)_keys\[\] = (.*?)\};", text):
        for key, rest in re.findall(r'\{"([\w-]+)", AS_([^}]*)', table):
            yield f"setting {group} {key}"
            for choice in re.findall(r"[\w-]+", rest.partition(".choices")[2]):
                yield f"setting {group} {key}={choice}"


def variables(root: Path) -> Iterator[str]:
    for folder in "src", "apps", "python":
        for path in (root / folder).rglob("*"):
            if path.suffix in (".c", ".h", ".py"):
                names = re.findall(r'"(INGOT_[A-Z0-9_]+)"', path.read_text("utf-8"))
                yield from (f"variable {name}" for name in names)


def routes(root: Path) -> Iterator[str]:
    """From the server's table, in which * is a name and @ an optional version."""
    source = (root / "apps/serve/protocol/routes.c").read_text("utf-8")
    text = output_of("cc", "-E", "-P", "-", given=re.sub(r"(?m)^#include.*", "", source))
    text = re.sub(r'"\s+"', "", text)
    for row in re.findall(r'\{\s*(?:"([A-Z, ]+)"|NULL),\s*(?:"(.*?)"|NULL),\s*(?:"(.*?)")?', text):
        methods, path, call = row
        for method in re.findall(r"\w+", methods):
            for version in "", "/versions/VERSION":
                yield f"route {method} {path.replace('*', 'NAME').replace('@', version)}"
        if call:
            yield f"route gRPC {call}"
