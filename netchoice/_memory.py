"""How much more memory this process could take, so that a job too large for it is refused first."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def spare_bytes() -> float:
    """The least room that the machine, a container and ``ulimit -v`` leave; infinite if unknown."""
    if sys.platform == "win32":
        return float("inf")
    import resource

    page, mapped, resident = os.sysconf("SC_PAGE_SIZE"), 0, 0
    with suppress(OSError):
        mapped, resident = (page * int(n) for n in Path("/proc/self/statm").read_text().split()[:2])
    rooms = [page * os.sysconf("SC_PHYS_PAGES") - resident]
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        rooms.append(address_space - mapped)
    # The file holds "max" where a container has no limit.
    with suppress(OSError, ValueError):
        rooms.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - resident)
    return min(rooms)
