import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from cuda_support import stand_in_settings

# Only the environment of `make test-ray` can import these tests.
collect_ignore_glob = [] if importlib.util.find_spec("ray") else ["test_*.py"]


@pytest.fixture(scope="session")
def cluster():
    """A head with one CPU, and a second node with two and a stand-in for a CUDA card."""
    from ray_cluster import Cluster, loopback_settings

    assert "ray" not in sys.modules, "Ray reads its settings on import, so use the fixture"
    # Ray's sockets lie under it, and their paths must be short.
    folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
    with pytest.MonkeyPatch.context() as patch:
        for name, text in loopback_settings(folder).items():
            patch.setenv(name, text)
        patch.setenv("INGOT_PYTHON", sys.executable)
        # On a loaded machine, an actor takes most of a minute to start.
        patch.setattr("serving.PATIENCE", 240)
        patch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "240")
        made = Cluster()
        try:
            made.add_node(
                num_cpus=1,
                include_dashboard=False,
                no_monitor=True,
                # A lost node is noticed in seconds, not half a minute.
                _system_config={"health_check_period_ms": 500},
            )
            card = {name: text for name, text in stand_in_settings().items() if text}
            made.add_node(num_cpus=2, num_gpus=1, env=card)
            yield made
        finally:
            made.stop()
            shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def ray(cluster):
    """The module, joined to the cluster."""
    import ray

    import ingot.ray  # noqa: F401

    ray.init(cluster.address, log_to_driver=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield ray
    ray.shutdown()
