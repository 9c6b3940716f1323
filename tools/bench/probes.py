# SPDX-License-Identifier: GPL-2.0
"""Counts what the guest's kernel does: system calls, memory and SA queries."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path


@contextmanager
def tracer(name: str) -> Iterator[Path]:
    instance = Path("/sys/kernel/tracing/instances", name)
    instance.mkdir()
    try:
        yield instance
    finally:
        instance.rmdir()


def counting_calls(instance: Path) -> list[str]:
    """Goes before a command. Unlike strace this hardly slows it, which would make its batches grow."""
    enable = f"echo $$ >{instance}/set_event_pid; echo 1 >{instance}/events/raw_syscalls/sys_enter/enable"
    return ["sh", "-c", f'{enable}; exec "$@"', "sh"]


def events(instance: Path) -> int:
    stats = "".join(path.read_text() for path in instance.glob("per_cpu/*/stats"))
    return sum(map(int, re.findall(r"^(?:entries|overrun): (\d+)", stats, re.MULTILINE)))


def idle_seconds() -> float:
    return float(Path("/proc/uptime").read_text().split()[1])


def busy_ms(seconds: float) -> float:
    """The CPU time that the guest uses in each of the next seconds."""
    idle, start = idle_seconds(), time.monotonic()
    time.sleep(seconds)
    return 1000 * (2 - (idle_seconds() - idle) / (time.monotonic() - start))


def task_switches() -> int:
    return int(re.findall(r"^ctxt (\d+)", Path("/proc/stat").read_text(), re.MULTILINE)[0])


def is_idle() -> bool:
    """Whether both CPUs have next to nothing to do."""
    before, start = idle_seconds(), time.monotonic()
    time.sleep(0.3)
    return idle_seconds() - before > 1.8 * (time.monotonic() - start)


def kernel_bytes() -> int:
    """Slab and vmalloc memory, less the slabs' free objects."""
    info = Path("/proc/meminfo").read_text()
    total = 1024 * sum(map(int, re.findall(r"^(?:Slab|VmallocUsed): +(\d+)", info, re.MULTILINE)))
    caches = (line.split() for line in Path("/proc/slabinfo").read_text().splitlines()[2:])
    return total - sum((int(it[2]) - int(it[1])) * int(it[3]) for it in caches)


@cache
def ib_cm_filter() -> str:
    symbols = re.findall(r"^(\w+) [tT] \S+\t\[ib_cm\]", Path("/proc/kallsyms").read_text(), re.MULTILINE)
    return f"call_site >= 0x{min(symbols)} && call_site <= 0x{max(symbols)}"


def trace_ib_cm(instance: Path) -> None:
    (instance / "buffer_size_kb").write_text("8192")
    for event in ("kmalloc", "kfree"):
        (instance / "events/kmem" / event / "filter").write_text(ib_cm_filter())
        (instance / "events/kmem" / event / "enable").write_text("1")


def ib_cm_bytes(instance: Path) -> int:
    """What ib_cm has allocated since `trace_ib_cm`, and not freed."""
    (instance / "tracing_on").write_text("0")
    live: dict[str, int] = {}
    for pointer, size in re.findall(r" ptr=(\w+)(?: .* bytes_alloc=(\d+))?", (instance / "trace").read_text()):
        live[pointer] = int(size or 0)
    return sum(live.values())


def path_queries() -> int:
    """The PathRecord queries that node 1 has sent."""
    mads = Path("/sys/kernel/debug/ibdevsim/sim1/mads").read_text()
    return sum(map(int, re.findall(r"class=0x03 attr=0x0035 .*?sent=(\d+)", mads)))
