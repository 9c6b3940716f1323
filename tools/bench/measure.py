# SPDX-License-Identifier: GPL-2.0
"""usage: measure.py pairs|mesh|peers|ib RUNS [REGEX]

In the lab's guest, runs ours and the peer in turn. Prints a line of JSON for each sample.
"""

import json
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack

import probes
import programs
from programs import counter, ours, output, pair, rdmacm, wait_until

Samples = Iterator[tuple[str, float]]


def settle() -> None:
    """Lets the last run's connections end, and leave ib_cm's time-wait."""
    time.sleep(1)
    wait_until(probes.is_idle)


def timed(count: int, *options: object) -> float:
    settle()
    with ours(count, *options) as microseconds:
        return microseconds


def timed_rdmacm(count: int, with_qps: bool = False) -> float:
    settle()
    with rdmacm(count, with_qps=with_qps) as microseconds:
        return microseconds


def thousand() -> Samples:
    yield "ours-bare", timed(1000, "--no-qp")
    yield "rdmacm-bare", timed_rdmacm(1000)
    yield "ours-qps", timed(1000)
    yield "rdmacm-qps", timed_rdmacm(1000, with_qps=True)


def under_run(fabric: str) -> Samples:
    run = ("ibaccord", "run", "--strict")
    for name, prefixes in (("run", (run, run)), ("stock", programs.PLAIN)):
        settle()
        with rdmacm(1000, prefixes, with_qps=True) as microseconds:
            yield f"{name}-{fabric}", microseconds


def run_roce() -> Samples:
    return under_run("roce")


def run_ib() -> Samples:
    return under_run("ib")


def lanes() -> Samples:
    yield "ours-lanes", timed(1024, "--no-qp", "--lanes", 16)
    yield "rdmacm-1024", timed_rdmacm(1024)
    yield "ours-lanes-qps", timed(1024, "--lanes", 16)
    yield "rdmacm-1024-qps", timed_rdmacm(1024, with_qps=True)


def scale() -> Samples:
    for count in (1000, 10_000, 100_000):
        yield f"ours-{count}", timed(count, "--no-qp")
    settle()


def calls() -> Samples:
    for name in ("ours", "rdmacm"):
        settle()
        with probes.tracer("client") as client, probes.tracer("server") as server:
            prefixes = (probes.counting_calls(client), probes.counting_calls(server))
            run: AbstractContextManager[object] = (
                ours(1000, "--no-qp", prefixes=prefixes) if name == "ours" else rdmacm(1000, prefixes)
            )
            with run:
                yield f"{name}-calls-active", probes.events(client) / 1000
                yield f"{name}-calls-passive", probes.events(server) / 1000


def memory() -> Samples:
    count = 4000
    for name in ("ours", "rdmacm"):
        with probes.tracer("memory") as instance:
            probes.trace_ib_cm(instance)
            settle()
            before = probes.kernel_bytes()
            run: AbstractContextManager[object] = ours(count, "--no-qp") if name == "ours" else rdmacm(count)
            with run:
                grown = probes.kernel_bytes() - before
                ib_cm = probes.ib_cm_bytes(instance)
        yield f"{name}-bytes", (grown - ib_cm) / (2 * count)
        yield "ib_cm-bytes", ib_cm / (2 * count)


def mesh() -> Samples:
    for name in ("accord", "rdmacm"):
        settle()
        yield f"mesh-{name}", float(output("accord-bench-mesh", name, 16, next(programs.ports))) / 1000


def peers() -> Samples:
    nodes, seconds = range(2, 32), 20
    for name, count in (("few", 1), ("many", 3334)):
        settle()
        with ExitStack() as stack:
            pairs = [stack.enter_context(pair(count, node, ["--no-qp"])) for node in nodes]
            time.sleep(5)
            sent, idle, start = counter("probes"), probes.idle_seconds(), time.monotonic()
            time.sleep(seconds)
            busy = 2 * (time.monotonic() - start) - (probes.idle_seconds() - idle)
            yield f"{name}-busy", 1000 * busy / seconds
            # Node 1 sends half of them.
            yield f"{name}-probes", (counter("probes") - sent) / 2 / (time.monotonic() - start)
            ends = counter("conns")
            assert ends >= 2 * count * len(nodes), "connections have gone down"

            # The servers must not end any themselves.
            for it in pairs:
                it.server.send_signal(signal.SIGSTOP)
            start = time.monotonic()
            for it in pairs:
                it.client.kill()
            wait_until(lambda: counter("cm_ids") == 0)
            yield f"{name}-ending", time.monotonic() - start
            yield f"{name}-setup", sum(it.microseconds for it in pairs) * count / 1e6


def paths() -> Samples:
    # A fresh module, so that no path is left from the run before.
    output("sh", "-c", "rmmod ib_accord && modprobe ib_accord")
    output("ip", "netns", "exec", "node1", "ping", "-c1", programs.SERVER)
    before = probes.path_queries()
    timed(1000, "--no-qp")
    yield "ours-paths", probes.path_queries() - before
    before = probes.path_queries()
    with rdmacm(1000):
        yield "rdmacm-paths", probes.path_queries() - before


def joins() -> Samples:
    for name in ("accord", "rdmacm", "announced"):
        wait_until(lambda: output("saquery", "-C", "sim0", "-g").count("MGID") < 50)
        settle()
        yield f"join-{name}", float(output("accord-bench-join", name, 500)) / 1000


def feed() -> Samples:
    for terms in ("bypass", "share"):
        settle()
        yield f"feed-{terms}", float(output("accord-bench-feed", terms, 16384))


PARTS: dict[str, list[Callable[[], Samples]]] = {
    "pairs": [thousand, run_roce, lanes, calls, memory, scale],
    "mesh": [mesh],
    "peers": [peers],
    "ib": [paths, run_ib, feed, joins],
}


def main(part: str, runs: str, only: str = "") -> None:
    works = [work for work in PARTS[part] if re.search(only, work.__name__)]
    # The first run fills the neighbour tables and the emulator's cache of translations.
    for work in works[:1]:
        if work is not peers:
            list(work())
    for work in works:
        for run in range(int(runs)):
            print(f"bench: {work.__name__}, run {run + 1} of {runs}", file=sys.stderr, flush=True)
            for series, value in work():
                print(json.dumps({"series": series, "value": value}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
