"""How much memory is left, so that what cannot fit is refused before it is tried."""

from contextlib import suppress
from pathlib import Path

from nervpy.devices.device import Device

CGROUP = Path("/sys/fs/cgroup")


def available(device: Device) -> int:
    """In bytes, heeding a limit on the process or on its container."""
    if device.name != "cpu":
        return int(device.xp.cuda.Device().mem_info[0] + device.xp.get_default_memory_pool().free_bytes())
    import psutil

    process, limits = psutil.Process(), [psutil.virtual_memory().available + psutil.swap_memory().free]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        limits.append(int((CGROUP / "memory.max").read_text()) - process.memory_info().rss)
    return max(0, int(min(limits)))


def in_words(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"
