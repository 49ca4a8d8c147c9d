"""Runs the libFuzzer harnesses in turn, and fails if one finds anything."""

import argparse
import hashlib
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import file_seeds as files
import server_seeds as server

FINDINGS = Path(__file__).with_name("findings")
# The seeds, the words of the dictionary, and the number of inputs in a brief run.
PARSERS = {
    "onnx": (files.onnx_seeds, files.onnx_words, 2000),
    "engine": (files.engine_seeds, files.engine_words, 1500),
    "npy": (files.npy_seeds, files.npy_words, 100000),
    "cache": (files.cache_seeds, files.cache_words, 2000),
    "config": (server.config_seeds, server.config_words, 2000),
    "http": (server.http_seeds, server.request_words, 5000),
    "grpc": (server.grpc_seeds, server.request_words, 5000),
}
# A large allocation fails, as it would on a small machine. libFuzzer itself needs 21 MB.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def furnish(folder):
    """Writes the models that the harnesses expect in their working folder."""
    files.write_calibrated(folder)
    server.write_repositories(folder)


def sow(parser, home, folder):
    seeds, words, _ = PARSERS[parser]
    corpus = home / "corpus" / parser
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds(folder):
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    if (FINDINGS / parser).exists():
        shutil.copytree(FINDINGS / parser, corpus, dirs_exist_ok=True)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in sorted(words()))
    corpus.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in escaped))
    return corpus


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(parser, options, folder):
    """Gives whether nothing was found."""
    home = options.home.resolve()
    corpus, log = sow(parser, folder if options.brief else home, folder), home / f"{parser}.log"
    command = [options.programs.resolve() / f"fuzz_{parser}", corpus, f"-dict={corpus}.dict"]
    command += [f"-artifact_prefix={home / parser}-", f"-max_len={files.LARGEST * 2}"]
    # The entropic schedule's bookkeeping takes longer than these runs do.
    command += ["-timeout=60", "-len_control=0", "-entropic=0", "-mutate_depth=2"]
    if options.brief:
        # Much the same inputs each time, so that a failure comes from the change in hand.
        command += [f"-runs={PARSERS[parser][2]}", "-seed=1", "-use_cmp=0", "-use_memmem=0"]
    else:
        command += [f"-max_total_time={options.seconds}"]
    before = cpu_seconds()
    with log.open("w") as output:
        environment = os.environ | SANITIZER_OPTIONS
        done = subprocess.run(command, cwd=folder, env=environment, stderr=output, check=False)
    text = log.read_text(errors="replace")
    if done.returncode:
        print(text[-8000:], f"{parser}: a finding; the whole log is {log}", sep="\n")
        return False
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", text)[-1]
    print(f"{parser}: {runs} inputs, {edges} edges, {cpu_seconds() - before:.0f} s of CPU time")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the harnesses")
    parser.add_argument("home", type=Path, help="the folder for corpora, logs and findings")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=int, help="for each parser, adding to its corpus")
    length.add_argument("--brief", action="store_true", help="a few seconds, from the seeds alone")
    parser.add_argument("--parsers", nargs="*", choices=PARSERS)
    options = parser.parse_args()
    options.home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        furnish(Path(folder))
        passed = [fuzz(name, options, Path(folder)) for name in options.parsers or PARSERS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
