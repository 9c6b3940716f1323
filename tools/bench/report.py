# SPDX-License-Identifier: GPL-2.0
"""usage: report.py DIR

Reads DIR/samples.jsonl. Prints a table and JSON, and writes DIR/results.json and DIR/performance.svg.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median


@dataclass(frozen=True)
class Target:
    text: str
    # Of our median and the peer's.
    is_met: Callable[[float, float], bool]


def faster(times: float) -> Target:
    return Target(f"{times:g}x", lambda ours, peer: peer >= times * ours)


FLAT = Target("1.3x the time at most", lambda ours, peer: ours <= 1.3 * peer)
UNDER_ONE = Target("under 1", lambda ours, _: ours < 1)
ONE = Target("1", lambda ours, _: ours == 1)
SMALL = Target("under 1,024, and less", lambda ours, peer: ours < min(1024, peer))
QUIET = Target("under 10 more", lambda ours, peer: ours - peer < 10)


def fastest(prefix: str) -> dict[str, str]:
    return {f"{prefix}-one": "librdmacm, one thread", f"{prefix}-pool": "librdmacm", f"{prefix}-cmtime": "cmtime"}


EACH = "µs each"
MODEL = "Model, 500 µs a command"
# The work, its unit, our series, the peers' series of which the least counts, and the target.
ROWS: list[tuple[str, str, str, dict[str, str], Target | None]] = [
    ("1,000 connections, no QPs, RoCE", EACH, "bare-ours", fastest("bare"), faster(1.3)),
    ("The same, beside the floor", EACH, "bare-ours", {"bare-floor": "bare ib_cm"}, None),
    ("1,000 connections with QPs, RoCE", EACH, "qps-ours", fastest("qps"), faster(2)),
    ("1,024 QP pairs in lanes of 16, RoCE", EACH, "lanes-ours", fastest("qps"), faster(3)),
    ("1,000 connections with QPs, InfiniBand", EACH, "ib-ours", fastest("ib"), faster(2)),
    (f"{MODEL}: 1,000 connections", EACH, "slow-ours", fastest("slow"), faster(1.2)),
    (f"{MODEL}: the same", EACH, "slow-ours", {"slow-one": "librdmacm, one thread"}, faster(4)),
    (f"{MODEL}: to the first echo", "µs", "echo-ours", fastest("echo"), faster(1.5)),
    ("16-node mesh, 8 QPs a pair", "ms", "mesh-ours", fastest("mesh"), faster(3)),
    ("500 joins", "ms", "join-accord", {"join-rdmacm": "librdmacm"}, faster(1)),
    ("500 joins, ours with IGMP", "ms", "join-announced", {"join-rdmacm": "librdmacm"}, faster(0.8)),
    ("1,000 with QPs under `run`, RoCE", EACH, "qps-run", {"qps-one": "itself on stock"}, faster(1)),
    ("1,000 with QPs under `run`, InfiniBand", EACH, "ib-run", {"ib-one": "itself on stock"}, faster(1)),
    ("4,000 joins with IGMP", EACH, "join-announced-4000", {"join-announced-400": "our 400"}, FLAT),
    ("librdmacm's 4,000 joins", EACH, "join-rdmacm-4000", {"join-rdmacm-400": "its 400"}, None),
    ("100,000 connections, no QPs", EACH, "ours-100000", {"ours-1000": "our 1,000"}, FLAT),
    ("`show connections` with 100,000", "ms", "show-100000", {"show-1000": "with 1,000"}, None),
    ("The same with `--json`", "ms", "show-json-100000", {"show-json-1000": "with 1,000"}, None),
    ("`show peers` with 100,000 connections", "ms", "show-peers-100000", {"show-peers-1000": "with 1,000"}, None),
    ("Task switches, no QPs", "each", "bare-ours-switches", {"bare-floor-switches": "bare ib_cm"}, None),
    ("The same", "each", "bare-ours-switches", {"bare-one-switches": "librdmacm, one thread"}, None),
    ("System calls, active side", "each", "ours-calls-active", {"rdmacm-calls-active": "librdmacm"}, UNDER_ONE),
    ("System calls, passive side", "each", "ours-calls-passive", {"rdmacm-calls-passive": "librdmacm"}, UNDER_ONE),
    ("Path queries for 1,000 connections", "in all", "ours-paths", {"rdmacm-paths": "rdma_cm"}, ONE),
    ("Kernel memory, ib_cm's aside", "bytes an end", "ours-bytes", {"rdmacm-bytes": "rdma_cm"}, SMALL),
    ("Receiver's CPU under bypass", "µs a datagram", "feed-bypass", {"feed-share": "share"}, None),
    ("Idle CPU, 100,000 connections and 4,000 groups", "ms/s", "idle-full", {"idle-empty": "with none"}, QUIET),
    ("Probes to 30 peers with 100,000 connections", "a second", "many-probes", {"few-probes": "with 30"}, None),
    ("The CPU of all 31 nodes meanwhile", "ms/s", "many-busy", {"few-busy": "with 30"}, None),
    ("Ending those 100,000", "s", "many-ending", {"many-setup": "their set-up"}, None),
]


@dataclass
class Summary:
    median: float
    least: float
    most: float
    runs: int

    def __str__(self) -> str:
        digits = 0 if self.median >= 100 else 1 if self.median >= 3 else 2
        return f"{self.median:,.{digits}f} ({self.least:,.{digits}f}–{self.most:,.{digits}f})"


@dataclass
class Result:
    work: str
    unit: str
    ours: Summary
    peer_name: str
    peer: Summary
    ratio: float
    target: str | None
    met: bool | None


def summarise(samples: list[float]) -> Summary:
    return Summary(median(samples), min(samples), max(samples), len(samples))


def results(series: dict[str, list[float]]) -> list[Result]:
    found = []
    for work, unit, our_series, peers, target in ROWS:
        if our_series in series:
            peer_series = min((it for it in peers if it in series), key=lambda it: median(series[it]))
            threads = "".join(f", {it} threads" for it in series.get(f"{peer_series}-threads", ()))
            peer_name = peers[peer_series] + threads.replace(" 1 threads", " one thread")
            ours, peer = summarise(series[our_series]), summarise(series[peer_series])
            verdict = (target.text, target.is_met(ours.median, peer.median)) if target else (None, None)
            found.append(Result(work, unit, ours, peer_name, peer, peer.median / ours.median, *verdict))
    return found


def table(rows: list[Result]) -> str:
    lines = ["| Work | Ours | Against | Theirs | Theirs ÷ ours | Target |", "| --- | ---: | --- | ---: | ---: | --- |"]
    for it in rows:
        verdict = f"{it.target}: {'met' if it.met else '**missed**'}" if it.target else ""
        lines.append(f"| {it.work}, {it.unit} | {it.ours} | {it.peer_name} | {it.peer} | {it.ratio:,.2f} | {verdict} |")
    return "\n".join(lines)


def chart(rows: list[Result]) -> str:
    """Two bars for each timed comparison with a peer, scaled so that the slower fills the row."""
    rows = [it for it in rows if it.target and it.target.endswith("x")]
    shapes = ['<text x="10" y="22" font-weight="bold">Median and range under emulation; shorter is better</text>']
    for index, it in enumerate(rows):
        top, scale = 40 + 50 * index, 300 / max(it.ours.most, it.peer.most)
        shapes.append(f'<text x="10" y="{top + 22}">{it.work}</text>')
        for y, name, bar, colour in ((top, "ib_accord", it.ours, "#1f6fb4"), (top + 19, it.peer_name, it.peer, "#aaa")):
            least, most = 340 + bar.least * scale, 340 + bar.most * scale
            shapes += [
                f'<rect x="340" y="{y}" width="{bar.median * scale:.0f}" height="16" fill="{colour}"/>',
                f'<path d="M{least:.0f} {y + 8}H{most:.0f}" stroke="black"/>',
                f'<text x="{most + 6:.0f}" y="{y + 13}">{name}: {bar.median:,.0f} {it.unit}</text>',
            ]
    size = f'width="920" height="{40 + 50 * len(rows)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    licence = "<!-- SPDX-License-Identifier: GPL-2.0 -->"
    return "\n".join([licence, head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def main(directory: Path) -> None:
    series = defaultdict(list)
    for line in (directory / "samples.jsonl").read_text().splitlines():
        sample = json.loads(line)
        series[sample["series"]].append(sample["value"])
    rows = results(series)
    text = json.dumps({"results": [asdict(it) for it in rows], "samples": series}, ensure_ascii=False)
    (directory / "results.json").write_text(text + "\n")
    (directory / "performance.svg").write_text(chart(rows))
    print(table(rows), text, sep="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
