import math

import pytest

from branchline_edge.machine import cpu_quota, memory_limit

V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "5000",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "10000",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000",
}
V2_LIMITED_ABOVE = {
    "proc/self/cgroup": "0::/a/b",
    "sys/fs/cgroup/a/b/cpu.max": "max 100000",
    "sys/fs/cgroup/a/b/memory.max": "max",
    "sys/fs/cgroup/a/cpu.max": "150000 100000",
    "sys/fs/cgroup/a/memory.max": "2000",
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (V1, (0.5, 1000)),
        ({**V1, "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1"}, (math.inf, 1000)),
        (V2_LIMITED_ABOVE, (1.5, 2000)),
        ({}, (math.inf, math.inf)),
    ],
)
def test_container_limits(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (cpu_quota(tmp_path), memory_limit(tmp_path)) == expected
