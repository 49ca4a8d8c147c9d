import os
import tempfile

from libingot import BUILD_DIR

# PoCL otherwise generates each kernel's code twice: for its binary, and at its first launch.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
# The tests' many kernels would push the user's own out of the cache.
os.environ.setdefault("INGOT_CACHE_DIR", str(BUILD_DIR / "cache"))

# Every kernel that the tests use is collected for test_nvrtc.py, which therefore runs last.
DUMPS = tempfile.TemporaryDirectory(prefix="ingot-kernels-")
os.environ.setdefault("INGOT_DUMP_KERNELS", DUMPS.name)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_nvrtc.py")


def pytest_unconfigure():
    DUMPS.cleanup()
