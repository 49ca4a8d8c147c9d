"""A pytest plugin that makes `import ingot` find the build, in the tests and their children."""

import os
import sys

from libingot import BUILD_DIR

PACKAGE_ROOT = str(BUILD_DIR / "python")
sys.path.insert(0, PACKAGE_ROOT)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE_ROOT, os.getenv("PYTHONPATH")]))
