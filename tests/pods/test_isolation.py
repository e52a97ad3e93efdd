"""The node leaves this machine alone, and a machine that cannot isolate it runs none."""

import os
import subprocess

import pytest

from tests.pods import cluster
from tests.support import namespaces

KERNEL = "/proc/sys/kernel/panic /proc/sys/vm/overcommit_memory /sys/fs/cgroup /sys/fs/cgroup/*"


@pytest.mark.cluster
@pytest.mark.integration
def test_the_node_can_change_no_setting_but_its_own_networks():
    namespaces.require(*cluster.NAMESPACES, all_users=True)
    own = "/proc/sys/net/ipv4/ip_forward"
    with cluster.prepared() as inside:
        find = f"find {KERNEL} {own} -maxdepth 0 -writable"
        assert subprocess.check_output([*inside, "sh", "-c", find], text=True).split() == [own]


@pytest.mark.parametrize(
    ("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_without_namespaces_a_test_is_skipped_unless_required(monkeypatch, required, outcome):
    monkeypatch.setenv(namespaces.REQUIRED, required)
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="unshare") as raised:
        namespaces.require(all_users=True)
    assert raised.type is outcome
