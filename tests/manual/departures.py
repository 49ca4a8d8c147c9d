"""Where the tests depart from what the manual says: what they do not run, and what they change."""

import re

# A pattern that a command or a block has: why it is not run here, and the test that covers it.
# test_manual_names.py still holds its flags, targets and paths against the real ones.
NOT_RUN = {
    r"^make ": ("a make target", None),
    r"^pip install ": ("installs packages", "packages/test_deploy_with_pip.py"),
    r"^python examples/demo/prepare": ("downloads weights; `make demo` runs it", None),
    r"^(docker|kubectl) ": ("needs Docker or a cluster", "packages/test_deploy_files.py"),
    r"^(sudo|journalctl) ": ("needs root and systemd", "packages/test_deploy_files.py"),
    r"^haproxy ": ("needs HAProxy", "cluster/test_haproxy.py"),
    r"^man ": ("needs man", "test_install.py"),
    r"^yolo ": ("Ultralytics' tool", None),
    r"^ingot convert ": ("needs PyTorch", "sdk/test_sdk_convert_command.py"),
    r"^import torch$(?s:.*)\"cuda\"": ("needs a card", "device/test_cuda_torch.py"),
    r"^import torch$(?!(?s:.*)\"cuda\")": ("needs PyTorch", "sdk/test_sdk_torch.py"),
    r"^(import ray$|from ray )": ("needs Ray", "cluster/test_ray_api.py"),
    r"^ingot batch .* --ray ": ("needs Ray", "cluster/test_ray_batch.py"),
    r"gpu_kernels\.py": ("compiles for OpenCL", "plugins/test_custom_example.py"),
    r"NAME:0": ("needs the reader's own driver", "device/test_driver.py"),
    r"^\.venv-test/bin/pytest ": ("runs tests", "video/test_tracker.py"),
    r"simulated_devices": ("a benchmark", None),
    r"^find_package": ("part of a CMakeLists.txt", "test_install.py"),
}

# Blocks that show a format or a message, and hold nothing to run.
ONLY_SHOWN = {"text", "proto"}

# A pattern, and what takes its place. Names in braces are filled in as the page is followed.
CHANGES = {
    # Nothing leaves this machine, or takes a port that may be in use.
    r"rtsp://[\w:@/]+": "street.mp4",
    r"mqtt://\w+": "mqtt://127.0.0.1:{broker}",
    r"^mosquitto_sub ": "mosquitto_sub -h 127.0.0.1 -p {broker} ",
    r"^from=https://\S+": "from=hub",
    r"^curl -fL (?:--create-dirs )?-o (\S+) \$from/(\S+)": r"install -D hub/\2 \1",
    r"--address 0\.0\.0\.0": "--address 127.0.0.1",
    r"(--(?:http|grpc|metrics)-port|--page|^page =) \d+": r"\1 0",
    r"localhost:8000": "127.0.0.1:{http}",
    r"localhost:8002": "127.0.0.1:{metrics}",
    # There is no card, and no man.
    r"--device (cuda|opencl)(:\d)?\b": "--device cpu",
    r"\| man -l -": "| mandoc",
    r"^kill -USR1 PID": "kill -USR1 {server}",
    # What would take seconds, or never end, is cut short.
    r"^(build/)?ingot (bench|profile) .*": r"\g<0> --duration 0.01",
    r"^ingot tune .*": r"\g<0> --budget 0.5",
    r"--latency \d+": "--latency 60000",  # A busy machine must not miss it.
    r"^ingot trtexec .*": r"\g<0> --duration=0 --warmUp=0",
    r"--watch": "--watch --count 1",
    r"(--trace-after|--drain-secs) \d+": r"\1 0",
}

# Commands that are meant to end with another status than 0.
STATUS = {r" cut\.jpg ": 1, r"--model_repository": 2}


def matches(patterns, text):
    return [pattern for pattern in patterns if re.search(pattern, text, re.MULTILINE)]
