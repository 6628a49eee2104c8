"""How many CPUs this process may really use."""

import os
from collections.abc import Iterator

from hotloop.machine.sysfs import number, text


def usable_cpus() -> int:
    """The CPUs in the affinity mask, or fewer if a cgroup's quota would throttle that many."""
    affinity = getattr(os, "sched_getaffinity", None)
    visible: int = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(visible, quota_cpus() or visible)


def quota_cpus(root: str = "") -> int | None:
    """The tightest quota on this process's cgroup or an ancestor, in whole CPUs, at least one.

    A fraction is dropped: threads that wait for each other all stall when one is throttled.
    """
    quotas = []
    for version, folder in _cgroup_folders(root):
        if version == 2:
            quota, _, period = text(f"{folder}/cpu.max").partition(" ")
        else:
            quota, period = text(f"{folder}/cpu.cfs_quota_us"), text(f"{folder}/cpu.cfs_period_us")
        if number(quota) and number(period):
            quotas.append(max(1, number(quota) // number(period)))
    return min(quotas, default=None)


def _cgroup_folders(root: str) -> Iterator[tuple[int, str]]:
    groups = {}
    for line in text(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            groups[1 if controllers else 2] = path
    for version, mounted_group, mount_point in _cgroup_mounts(root):
        # A container may mount only its own part of the hierarchy.
        group, prefix = groups.get(version, "") + "/", mounted_group.rstrip("/") + "/"
        inside = group.startswith(prefix) and "/../" not in group
        names = [name for name in group[len(prefix) :].split("/") if name] if inside else []
        for depth in range(len(names) + 1):
            yield version, "/".join([root + mount_point, *names[:depth]])


def _cgroup_mounts(root: str) -> Iterator[tuple[int, str, str]]:
    for line in text(f"{root}/proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        if filesystem.startswith("cgroup"):
            kind, *_, options = filesystem.split()
            group, point = mount.split()[3:5]
            if kind == "cgroup2" or "cpu" in options.split(","):
                yield 2 if kind == "cgroup2" else 1, group, point
