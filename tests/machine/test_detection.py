import os
import subprocess
import sys

import numpy as np
import pytest

from hotloop import machine
from hotloop.machine import Target, cpus, files, topology
from hotloop.machine.detect import describe
from hotloop.machine.topology import ReportedCache, Topology

KIB, MIB = 1 << 10, 1 << 20
X86 = "x86_64-unknown-linux-gnu"
AVX2 = "+avx,+avx2,+fma"
AVX512 = AVX2 + ",+avx512f,+avx512vl,+avx512bw,+avx512dq"


def write_tree(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return str(root)


def test_the_host_passes_the_checks_on_a_description():
    assert files.loads(files.dumps(machine.current())) == machine.current()
    assert machine.resolve(None) is machine.current()
    assert 1 <= machine.usable_cpus() <= os.cpu_count()


@pytest.mark.parametrize(
    ("target", "shape"),
    [
        (Target(X86, "znver5", AVX512), (64, 32, True, True, 2)),
        (Target(X86, "znver4", AVX512), (64, 32, True, True, 1)),
        (Target(X86, "znver5", AVX2 + ",-avx512f"), (32, 16, True, False, 2)),
        (Target(X86, "haswell", "+sse2,-avx,-fma"), (16, 16, False, False, 2)),
        (Target(X86, "not-made-yet", AVX512), (64, 32, True, True, 2)),
        (Target("arm64-apple-darwin24", "apple-m3", ""), (16, 32, True, False, 4)),
    ],
)
def test_feature_flags_decide_the_shape(target, shape):
    m = describe(target, Topology(4, {}))
    assert (m.vector_bytes, m.vector_registers, m.has_fma, m.has_masks, m.fma_units) == shape


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ([], [32 * KIB, 512 * KIB]),
        ([0, 0, 0], [32 * KIB, 512 * KIB]),
        ([48 * KIB, 0, 8 * MIB], [48 * KIB, 512 * KIB, 8 * MIB]),
        ([64 * KIB, 4 * MIB], [64 * KIB, 4 * MIB]),
        ([32 * KIB, 4 * MIB, 2 * MIB], [32 * KIB, 4 * MIB]),
        ([32 * KIB, 256 * KIB, 6 * MIB, 128 * MIB], [32 * KIB, 256 * KIB, 6 * MIB]),
    ],
)
def test_odd_caches_give_a_sane_description(reported, expected):
    caches = {level: ReportedCache(size) for level, size in enumerate(reported, start=1)}
    described = describe(Target(X86, "generic", AVX2), Topology(2, caches))
    assert [cache.size_bytes for cache in described.caches] == expected
    assert files.loads(files.dumps(described)) == described


def test_linux_topology_of_a_hybrid_processor(tmp_path):
    tree = {"online": "0-5", "cpu0/cpufreq/cpuinfo_max_freq": 4_400_000}
    for cpu, siblings in enumerate(["0-1", "0-1", "2-3", "2-3", "4", "5"]):
        tree[f"cpu{cpu}/topology/thread_siblings_list"] = siblings
    names = ("type", "level", "size", "ways_of_associativity", "shared_cpu_list")
    caches = [("Data", 1, "48K", 12, "0-1"), ("Instruction", 1, "32K", 8, "0-1")]
    for index, values in enumerate([*caches, ("Unified", 2, "1280K", 20, "0,1,2-3")]):
        tree |= {f"cpu0/cache/index{index}/{n}": v for n, v in zip(names, values, strict=True)}
    expected = {1: (48 * KIB, 0, 12, 1), 2: (1280 * KIB, 0, 20, 2)}
    assert topology.linux(write_tree(tmp_path, tree)) == (4, expected, 4.4)


def test_linux_topology_without_sysfs(tmp_path):
    assert topology.linux(str(tmp_path)) == (os.cpu_count(), {}, 0)


def test_macos_topology_describes_the_performance_cores():
    answers = {
        "hw.physicalcpu": 8,
        "hw.logicalcpu": 8,
        "hw.cachelinesize": 128,
        "hw.l1dcachesize": 64 * KIB,
        "hw.perflevel0.l1dcachesize": 128 * KIB,
        "hw.perflevel0.l2cachesize": 12 * MIB,
        "hw.perflevel0.cpusperl2": 4,
    }
    reported = topology.macos(lambda name: answers.get(name, 0))
    caches = describe(Target("arm64-apple-darwin24", "apple-m1", ""), reported).caches
    assert [cache[1:5] for cache in caches] == [(128 * KIB, 128, 8, 1), (12 * MIB, 128, 8, 4)]


V2 = "30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw"
V1 = "30 20 0:26 /docker/x /cg rw - cgroup cgroup rw,cpu,cpuacct"
PERIOD = {"cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("mount", "group", "contents", "expected"),
    [
        (V2, "0::/", {"cpu.max": "200000 100000"}, 2),
        (V2, "0::/", {"cpu.max": "max 100000"}, None),
        (V2, "0::/", {"cpu.max": "5000 100000"}, 1),
        (V2, "0::/", {"cpu.max": "garbage"}, None),
        (V2, "0::/a/b", {"a/cpu.max": "350000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        (V1, "4:cpu,cpuacct:/docker/x", {"cpu.cfs_quota_us": 400000, **PERIOD}, 4),
        (V1, "4:cpu,cpuacct:/docker/x", {"cpu.cfs_quota_us": -1, **PERIOD}, None),
        ("", "", {}, None),
    ],
)
def test_cgroup_quota(tmp_path, mount, group, contents, expected):
    tree = {f"cg/{name}": content for name, content in contents.items()}
    tree |= {"proc/self/mountinfo": mount, "proc/self/cgroup": group}
    assert cpus.quota_cpus(write_tree(tmp_path, tree)) == expected


@pytest.mark.parametrize(("quota", "expected"), [(2, 2), (None, 64), (100, 64)])
def test_usable_cpus_is_the_lesser_of_affinity_and_quota(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    monkeypatch.setattr(cpus, "quota_cpus", lambda: quota)
    assert machine.usable_cpus() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_the_fingerprint_ignores_affinity():
    script = (
        "import os; os.sched_setaffinity(0, {max(os.sched_getaffinity(0))});"
        "from hotloop import machine; print(machine.usable_cpus(), machine.fingerprint())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.strip() == f"1 {machine.fingerprint()}"


@pytest.mark.parametrize(("edge", "beyond"), [("end", 40), ("start", -1)])
def test_guarded_arrays_touch_an_unreadable_page(guarded, edge, beyond):
    array = guarded(np.arange(5.0), edge)
    assert array.tolist() == [0, 1, 2, 3, 4]
    script = (
        "import ctypes, resource, numpy, guarded; resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        f"a = guarded.guarded(numpy.arange(5.0), {edge!r});"
        f"ctypes.string_at(a.ctypes.data + {beyond}, 1)"
    )
    tests = os.path.dirname(os.path.dirname(__file__))
    assert subprocess.run([sys.executable, "-c", script], cwd=tests).returncode < 0
