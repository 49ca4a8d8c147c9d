"""Follows a page as its reader would: block by block, in the working directory."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from live_support import broker, free_port
from manual.departures import CHANGES, NOT_RUN, ONLY_SHOWN, STATUS, matches
from scenes import started, wait_for
from serving import Server

WRITES = r" (?:-o|--draw|--html|--jsonl|--output-dir|--save-calibration|--saveEngine)[ =](\S+)"


def stamp(path):
    return Path(path).exists() and Path(path).stat().st_mtime_ns


class Reader(ExitStack):
    """Leaving the `with` block stops the servers, which must end with status 0."""

    def __init__(self):
        super().__init__()
        self.places = {}
        self.logs = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.transcript = self.logs / "transcript"
        self.transcript.touch()

    def follow(self, block):
        step = getattr(self, f"follow_{block.language}", None)
        for part in block.parts():
            if block.language in ONLY_SHOWN or matches(NOT_RUN, part):
                continue
            try:
                assert step, f"this block of '{block.language}' is neither run nor listed"
                text = self.made_local(part)
                if block.file_name:
                    Path(block.file_name).parent.mkdir(parents=True, exist_ok=True)
                    Path(block.file_name).write_text(text)
                step(text, block.file_name)
            except AssertionError as error:
                raise AssertionError(f"{block.place}: {part}\n{error}") from error

    def made_local(self, text):
        for pattern in matches(CHANGES, text):
            if "{broker}" in CHANGES[pattern] and "broker" not in self.places:
                self.places["broker"] = free_port()
                self.enter_context(broker(self.places["broker"], self.logs))
            text = re.sub(pattern, CHANGES[pattern].format(**self.places), text, flags=re.MULTILINE)
        elsewhere = re.search(r"\w+://(?!127\.0\.0\.1:)\S+|localhost|0\.0\.0\.0", text)
        assert not elsewhere, f"{elsewhere[0]} needs a local stand-in, in departures.py"
        return text

    def run(self, *command, status=0, stdin=""):
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, input=stdin, text=True, timeout=120, **merged)
        assert done.returncode == status, f"status {done.returncode}\n{done.stdout}"
        with self.transcript.open("a") as file:
            file.write(done.stdout)
        return done.stdout

    def follow_sh(self, command, _=None):
        if command.startswith("cd "):
            return os.chdir(command[3:])
        if command.startswith("mosquitto_sub ") and command.endswith(" &"):
            self.enter_context(started(shlex.split(command)[:-1], self.transcript))
            return wait_for(lambda: "SUBACK" in (self.logs / "broker.log").read_text())
        serve = re.fullmatch(r"((?:\w+=\S+ )*)(?:build/)?ingot serve (.*)", command)
        status = next((STATUS[pattern] for pattern in matches(STATUS, command)), 0)
        if serve and "--check" not in command and not status:
            settings = dict(setting.split("=") for setting in serve[1].split())
            server = self.enter_context(Server(*shlex.split(serve[2]), env=settings))
            assert server.request("GET", "/v2/health/ready").status == 200, server.log
            self.places |= {"http": server.http_port, "metrics": server.metrics_port}
            self.places["server"] = server.process.pid
            return None
        files = re.findall(WRITES, command) + re.findall(r" --trace (\S+)", command)
        before = {file: stamp(file) for file in files}
        output = self.run("bash", "-o", "pipefail", "-ec", command, status=status)
        for file in files:
            assert stamp(file) != before[file], f"{file} was not written"
        return output

    def follow_console(self, text, _):
        command, shown = text.split("\n", 1)
        output = self.follow_sh(command.removeprefix("$ "))
        assert output == shown, f"the page shows another output than {output!r}"

    def follow_python(self, code, name):
        """A comment after a print() is what it prints. The server runs its own scripts."""
        if name and name.endswith("/model.py"):
            return
        output = self.run(sys.executable, "-c", code).splitlines()
        for shown in re.findall(r"^ *print\(.*\)  # (.*)", code, re.MULTILINE):
            assert shown in output, f"the page shows another output than {output}"

    def follow_c(self, code, _):
        warnings = "-Wall", "-Werror", "-Wno-unused"
        self.run("cc", "-std=c17", "-fsyntax-only", *warnings, "-xc", "-", stdin=code)

    def follow_pbtxt(self, text, _):
        model = self.logs / "repository/model"
        model.mkdir(parents=True, exist_ok=True)
        (model / "config.pbtxt").write_text(text)
        self.run("ingot", "serve", model.parent, "--check")

    def follow_ini(self, _, name):
        assert name, "it needs a name, for a command to use"

    def follow_json(self, text, _):
        """Each field of a sample is in what the page's commands have printed or written."""

        def missing():
            seen = "".join(file.read_text() for file in [self.transcript, *Path().glob("*.jsonl")])
            return [field for field in re.findall(r'"\w+":', text) if field not in seen]

        deadline = time.monotonic() + 10  # A subscriber may be a moment behind.
        while missing() and "broker" in self.places and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not missing(), f"no command gave {missing()}"
