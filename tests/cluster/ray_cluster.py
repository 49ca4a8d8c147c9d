"""A real Ray cluster on this host, which reaches for nothing beyond loopback."""

import secrets
import socket
from contextlib import suppress

import psutil
import pytest


def loopback_settings(home):
    """The variables for Ray's nodes and drivers, with `home` prepared as their HOME."""
    # Without this file Ray asks three clouds' metadata services where it is, statistics or not.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # It would still report that they are off. This is no URL, so nothing is sent.
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        # Otherwise it swaps 127.0.0.1 for the address of its route to a public name server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # With no TPU in sight, it does not ask Google's metadata service about one.
        "TPU_VISIBLE_CHIPS": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "no_proxy": "127.0.0.1,localhost",
    }


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Node:
    """A raylet with its own object store, agents and workers."""

    def __init__(self, roots):
        self.roots = roots

    def processes(self):
        found = []
        for root in self.roots:
            with suppress(psutil.Error):
                found += [root, *root.children(recursive=True)]
        return found

    def kill(self):
        """As a power cut would: no process sees another end."""
        for end in psutil.Process.suspend, psutil.Process.kill:
            for process in self.processes():
                with suppress(psutil.Error):
                    end(process)
        psutil.wait_procs(self.roots)


class Cluster:
    def __init__(self):
        from ray import cluster_utils

        self._cluster, self.nodes = cluster_utils.Cluster(shutdown_at_exit=False), []

    @property
    def address(self):
        return self._cluster.address

    def add_node(self, env=(), **options):
        """The first is the head."""
        others = set(psutil.Process().children())
        with pytest.MonkeyPatch.context() as patch:
            for name, text in dict(env).items():
                patch.setenv(name, str(text))
            try:
                self._cluster.add_node(
                    node_ip_address="127.0.0.1", include_log_monitor=False, **options
                )
            finally:
                self.nodes.append(Node(set(psutil.Process().children()) - others))

    def stop(self):
        for node in reversed(self.nodes):
            node.kill()
