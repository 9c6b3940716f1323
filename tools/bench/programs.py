# SPDX-License-Identifier: GPL-2.0
"""Runs ours and the peers in the lab's guest: clients in node 1, and servers in node 2."""

import itertools
import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

SERVER = "192.0.2.2"
PATIENCE = 600

# ib_cm remembers QPNs for a while, so no run of a peer repeats another's.
ports = itertools.count(7000)
qpns = itertools.count(0x40000, 0x1000)

Process = subprocess.Popen[str]
# What goes before the command line of the client, and of the server.
Prefixes = tuple[Sequence[str], Sequence[str]]
PLAIN: Prefixes = ((), ())


class Pair(NamedTuple):
    client: Process
    server: Process
    # For each connection, until both ends were up.
    microseconds: float


def output(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, timeout=PATIENCE).stdout


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.2)


@contextmanager
def started(node: int, *command: object) -> Iterator[Process]:
    words = ["nsenter", f"--net=/run/netns/node{node}", *map(str, command)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def line_with(process: Process, text: str) -> str:
    for line in process.stdout or ():
        if text in line:
            return line
    raise RuntimeError(f"{process.args!r} ended without {text!r}")


@contextmanager
def pair(count: int, node: int, options: Sequence[object], prefixes: Prefixes = PLAIN) -> Iterator[Pair]:
    """Holds connections from node 1 to `node`."""
    bench = ("ibaccord", "bench", "--json", "--port", next(ports), "--connections", count, *options)
    with started(node, *prefixes[1], *bench, "--listen", "--verbose") as server:
        line_with(server, "listening")
        with started(1, *prefixes[0], *bench, f"192.0.2.{node}", "--hold", PATIENCE) as client:
            yield Pair(client, server, json.loads(line_with(client, "us_per"))["confirmed_us_per_connection"])


@contextmanager
def ours(count: int, *options: object, prefixes: Prefixes = PLAIN) -> Iterator[float]:
    """Holds the connections, and gives the microseconds that each took until both ends were up."""
    with pair(count, 2, options, prefixes) as held:
        yield held.microseconds


def counter(name: str) -> int:
    return int(json.loads(output("ibaccord", "show", "--json", "counters"))[name])


@contextmanager
def rdmacm(count: int, prefixes: Prefixes = PLAIN, with_qps: bool = False, threads: int = 1) -> Iterator[float]:
    """As `ours`, with librdmacm."""
    arguments = (next(ports), count, 0 if with_qps else next(qpns), threads)
    with ExitStack() as stack:
        server = stack.enter_context(started(2, *prefixes[1], "accord-bench-pairs", "listen", *arguments))
        line_with(server, "listening")
        client = stack.enter_context(started(1, *prefixes[0], "accord-bench-pairs", "call", *arguments))
        (start, called), (_, served) = (map(float, line_with(it, "up").split()[1:]) for it in (client, server))
        yield (max(called, served) - start) / count


def cmtime(count: int, threads: int) -> tuple[float, float]:
    """The microseconds for each connection, with QPs and without. Its clock does not wait for the server."""
    port = next(ports)
    options = ("-c", count, "-n", threads, "-p", port, "-q", next(qpns), "-t", 20_000)
    with started(2, "cmtime", "-b", SERVER, *options):
        wait_until(lambda: bool(output("ss", "-N", "node2", "-Hltn", "sport", port)))
        report = output("nsenter", "--net=/run/netns/node1", "cmtime", "-s", SERVER, *options)
    with_qps, without = (int(total) / count for total in re.findall(r"^full connect +\d+ +(\d+)", report, re.MULTILINE))
    return with_qps, without


@contextmanager
def floor(count: int) -> Iterator[float]:
    """As `ours`, on bare ib_cm."""
    output("insmod", "/mnt/share/accord_floor.ko", f"count={count}", f"first_qpn={next(qpns)}")
    try:
        yield int(Path("/sys/module/accord_floor/parameters/microseconds").read_text()) / count
    finally:
        output("rmmod", "accord_floor")


@contextmanager
def slow_firmware(microseconds: int) -> Iterator[None]:
    switches = [Path(f"/sys/kernel/config/ibdevsim/sim{node}/command_us") for node in (1, 2)]
    for switch in switches:
        switch.write_text(str(microseconds))
    try:
        yield
    finally:
        for switch in switches:
            switch.write_text("0")
