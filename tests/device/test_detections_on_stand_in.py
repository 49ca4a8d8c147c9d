"""The path from pictures to boxes on the stand-in for CUDA, which does queued work late."""

from cuda_support import pytest_on_stand_in


def test_python_and_the_server():
    pytest_on_stand_in("tests/device/test_detections_on_device.py")
