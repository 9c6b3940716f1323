# SPDX-License-Identifier: GPL-2.0
"""usage: measure.py pairs|mesh|peers|ib RUNS [REGEX]

In the lab's guest, runs ours and the peer in turn. Prints a line of JSON for each sample.
"""

import json
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cache

import probes
import programs
from programs import counter, ours, output, pair, rdmacm, wait_until

Samples = Iterator[tuple[str, float]]

RUN: programs.Prefixes = (("ibaccord", "run", "--strict"),) * 2
# The numbers of threads that are tried: where the CPUs are the limit, and where the firmware is.
FEW, MANY = (2, 4), (4, 8, 16, 32)


def settle() -> None:
    """Lets the last run's connections end, and leave ib_cm's time-wait."""
    time.sleep(0.7)
    wait_until(probes.is_idle)


def timed(run: AbstractContextManager[float]) -> float:
    settle()
    with run as microseconds:
        return microseconds


def timed_cmtime(threads: int) -> tuple[float, float]:
    settle()
    return programs.cmtime(1000, threads)


chosen: dict[str, int] = {}


def best(series: str, counts: Iterable[int], measure: Callable[[int], float]) -> int:
    """The number of threads at which a program is fastest, by one trial of each. The trials are no samples."""
    if series not in chosen:
        trials = {count: measure(count) for count in counts}
        print(f"bench: {series}, by threads: {trials}", file=sys.stderr)
        chosen[series] = min(trials, key=lambda count: trials[count])
        print(json.dumps({"series": f"{series}-threads", "value": chosen[series]}))
    return chosen[series]


def at_best(series: str, counts: Iterable[int], measure: Callable[[int], float]) -> tuple[str, float]:
    return series, measure(best(series, counts, measure))


def peers_with_qps(name: str, counts: Iterable[int]) -> Samples:
    yield f"{name}-one", timed(rdmacm(1000, with_qps=True))
    yield at_best(f"{name}-pool", counts, lambda threads: timed(rdmacm(1000, with_qps=True, threads=threads)))


def with_switches(series: str, run: AbstractContextManager[float]) -> Samples:
    settle()
    before = probes.task_switches()
    with run as microseconds:
        yield f"{series}-switches", (probes.task_switches() - before) / 1000
        yield series, microseconds


def roce() -> Samples:
    yield from with_switches("bare-ours", ours(1000, "--no-qp"))
    yield from with_switches("bare-floor", programs.floor(1000))
    yield from with_switches("bare-one", rdmacm(1000))
    yield at_best("bare-pool", FEW, lambda threads: timed(rdmacm(1000, threads=threads)))
    yield "qps-ours", timed(ours(1000))
    yield "lanes-ours", timed(ours(1024, "--lanes", 16))
    yield from peers_with_qps("qps", FEW)
    yield "qps-run", timed(rdmacm(1000, RUN, with_qps=True))
    # One run of cmtime gives both its figures.
    trial, sample = cache(timed_cmtime), cache(timed_cmtime)
    yield "qps-cmtime", sample(best("qps-cmtime", (1, *FEW), lambda threads: trial(threads)[0]))[0]
    yield "bare-cmtime", sample(best("bare-cmtime", (1, *FEW), lambda threads: trial(threads)[1]))[1]


def infiniband() -> Samples:
    yield "ib-ours", timed(ours(1000))
    yield from peers_with_qps("ib", FEW)
    yield "ib-run", timed(rdmacm(1000, RUN, with_qps=True))
    yield at_best("ib-cmtime", (1, *FEW), lambda threads: timed_cmtime(threads)[0])


def firmware() -> Samples:
    with programs.slow_firmware(500):
        yield at_best("slow-ours", MANY, lambda threads: timed(ours(1000, "--workers", threads)))
        yield from peers_with_qps("slow", MANY)
        yield at_best("slow-cmtime", MANY, lambda threads: timed_cmtime(threads)[0])
        for name, series in (("accord", "echo-ours"), ("rdmacm", "echo-one")):
            settle()
            yield series, float(output("accord-bench-echo", name, 30, next(programs.ports)))


def shown(lines: int, *arguments: str) -> float:
    """The milliseconds that `ibaccord show` takes in node 1. It must print at least that many lines."""
    start = time.monotonic()
    text = output("nsenter", "--net=/run/netns/node1", "ibaccord", "show", *arguments)
    milliseconds = 1000 * (time.monotonic() - start)
    assert text.count("\n") >= lines, f"show {arguments} left objects out"
    return milliseconds


def scale() -> Samples:
    for count in (1000, 1000, 100_000, 1000):
        settle()
        with ours(count, "--no-qp") as microseconds:
            yield f"ours-{count}", microseconds
            for _ in range(3):
                yield f"show-{count}", shown(count, "connections")
                yield f"show-json-{count}", shown(count, "connections", "--json")
                yield f"show-peers-{count}", shown(1, "peers")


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
    def measure(name: str, threads: int) -> float:
        settle()
        return float(output("accord-bench-mesh", name, 16, next(programs.ports), 8, threads)) / 1000

    yield "mesh-ours", measure("accord", 1)
    yield "mesh-one", measure("rdmacm", 1)
    yield at_best("mesh-pool", FEW, lambda threads: measure("rdmacm", threads))


def peers() -> Samples:
    nodes, seconds = range(2, 32), 15
    for name, count in (("few", 1), ("many", 3334)):
        settle()
        with ExitStack() as stack:
            pairs = [stack.enter_context(pair(count, node, ["--no-qp"])) for node in nodes]
            time.sleep(5)
            sent, start = counter("probes"), time.monotonic()
            yield f"{name}-busy", probes.busy_ms(seconds)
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
    timed(ours(1000, "--no-qp"))
    yield "ours-paths", probes.path_queries() - before
    before = probes.path_queries()
    with rdmacm(1000):
        yield "rdmacm-paths", probes.path_queries() - before


def join(name: str, count: int) -> float:
    """In milliseconds, once OpenSM has forgotten the last run's groups."""
    wait_until(lambda: output("saquery", "-t", 20_000, "-C", "sim0", "-g").count("MGID") < 50)
    settle()
    return float(output("accord-bench-join", name, count)) / 1000


def joins() -> Samples:
    for name in ("accord", "rdmacm", "announced"):
        yield f"join-{name}", join(name, 500)


def joins_scale() -> Samples:
    for name in ("announced", "rdmacm"):
        for count in (400, 4000):
            yield f"join-{name}-{count}", 1000 * join(name, count) / count


def idle() -> Samples:
    settle()
    for _ in range(3):
        yield "idle-empty", probes.busy_ms(5)
    with ours(100_000, "--no-qp"), programs.started(1, "accord-bench-join", "announced", 4000, "hold") as member:
        programs.line_with(member, "\n")
        time.sleep(10)
        settle()
        for _ in range(3):
            yield "idle-full", probes.busy_ms(5)
        assert counter("conns") >= 200_000 and counter("groups") == 4000, "objects have ended"


def feed() -> Samples:
    for terms in ("bypass", "share"):
        settle()
        yield f"feed-{terms}", float(output("accord-bench-feed", terms, 16384))


# Each work, and how many runs it gets at most. Some are long, and some count what does not vary.
PARTS: dict[str, dict[Callable[[], Samples], int]] = {
    "pairs": {roce: 99, calls: 1, memory: 1, scale: 1},
    "mesh": {mesh: 99},
    "peers": {peers: 1},
    "ib": {paths: 1, infiniband: 99, firmware: 99, feed: 3, joins: 99, joins_scale: 3, idle: 1},
}


def main(part: str, runs: str, only: str = "") -> None:
    # This fills the neighbour tables and the emulator's cache of translations.
    timed(ours(300))
    timed(rdmacm(300, with_qps=True))
    for work, most in PARTS[part].items():
        for run in range(min(int(runs), most) if re.search(only, work.__name__) else 0):
            print(f"bench: {work.__name__}, run {run + 1}", file=sys.stderr, flush=True)
            for series, value in work():
                print(json.dumps({"series": series, "value": value}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
