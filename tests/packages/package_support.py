import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.search(r"project\(ingot VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
TOOLS = ROOT / ".venv-packages/bin"


def output_of(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def package(pattern):
    """The file in dist/, where {} is the version."""
    (path,) = (ROOT / "dist").glob(pattern.format(VERSION))
    return path


def download_wheels(folder, *requirements):
    """So that pip inside a root needs neither this machine's proxy nor its certificates."""
    wanted = "--only-binary=:all:", "--python-version=3.11"
    output_of(TOOLS / "pip", "download", *wanted, "--dest", folder, *requirements)


def check_with_lintian(deb, *options):
    assert output_of("lintian", "--allow-root", "--fail-on", "error,warning", *options, deb) == ""


def inside(root, user=0, folder="/"):
    """The start of a command that runs in a root. Its mount of /proc ends with it."""
    enter = "unshare", f"--mount-proc={root}/proc", "chroot", f"--userspec={user}:{user}", root
    settings = "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"
    return [*enter, "env", "-i", "-C", folder, *settings]


def as_program(folder, command):
    script = folder / "program"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return str(script)
