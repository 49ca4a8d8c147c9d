"""These tests need tools of their own, so they run only when named, as make/packages.mk does."""

import subprocess

import pytest

from package_support import ROOT, output_of

collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def new_bare_root(tmp_path_factory):
    """Gives copies of the Debian 12 that debootstrap made."""
    folder = tmp_path_factory.mktemp("roots")

    def copy(name):
        output_of("cp", "-a", ROOT / "build-packages/bare-root", folder / name)
        return folder / name

    yield copy
    subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)
