"""The cores that this process really has."""

import math
import os
from pathlib import Path, PurePosixPath

GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def allowed() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def count() -> int:
    """A container often sees every core of its host, but has time for only a few."""
    return max(1, round(min(len(allowed()), *_quotas())))


def _quotas() -> list[float]:
    """In cores, from this process's control groups and those above them, of either version."""
    found = [math.inf]
    for _, controllers, name in (line.split(":", 2) for line in _text(MEMBERSHIP).splitlines()):
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for group in (own := PurePosixPath(name.lstrip("/")), *own.parents):
            match " ".join(_text(GROUPS / controllers / group / file) for file in files).split():
                case [quota, period] if quota.isdigit():
                    found.append(int(quota) / int(period))
    return found


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
