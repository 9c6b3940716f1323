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

# The work, its unit, our series, the peer and its series, and the target.
ROWS = [
    ("1,000 connections, no QPs", "µs each", "ours-bare", "librdmacm", "rdmacm-bare", faster(1.3)),
    ("1,000 connections with QPs", "µs each", "ours-qps", "librdmacm", "rdmacm-qps", faster(1.1)),
    ("1,024 pairs in lanes of 16, no QPs", "µs each", "ours-lanes", "librdmacm", "rdmacm-1024", faster(10)),
    ("1,024 pairs in lanes of 16, with QPs", "µs each", "ours-lanes-qps", "librdmacm", "rdmacm-1024-qps", None),
    ("1,000 with QPs under `run`, RoCE", "µs each", "run-roce", "stock", "stock-roce", faster(1)),
    ("1,000 with QPs under `run`, InfiniBand", "µs each", "run-ib", "stock", "stock-ib", faster(1)),
    ("16-node mesh", "ms", "mesh-accord", "librdmacm", "mesh-rdmacm", faster(1.2)),
    ("500 joins", "ms", "join-accord", "librdmacm", "join-rdmacm", faster(1)),
    ("500 joins, ours with IGMP", "ms", "join-announced", "librdmacm", "join-rdmacm", None),
    ("System calls, active side", "each", "ours-calls-active", "librdmacm", "rdmacm-calls-active", UNDER_ONE),
    ("System calls, passive side", "each", "ours-calls-passive", "librdmacm", "rdmacm-calls-passive", UNDER_ONE),
    ("Path queries for 1,000 connections", "in all", "ours-paths", "rdma_cm", "rdmacm-paths", ONE),
    ("Kernel memory, ib_cm's aside", "bytes an end", "ours-bytes", "rdma_cm", "rdmacm-bytes", SMALL),
    ("Receiver's CPU under bypass", "µs a datagram", "feed-bypass", "share", "feed-share", None),
    ("10,000 connections, no QPs", "µs each", "ours-10000", "our 1,000", "ours-1000", FLAT),
    ("100,000 connections, no QPs", "µs each", "ours-100000", "our 1,000", "ours-1000", FLAT),
    ("Probes to 30 peers with 100,000 connections", "a second", "many-probes", "with 30", "few-probes", None),
    ("The guest's CPU meanwhile", "ms a second", "many-busy", "with 30", "few-busy", None),
    ("Ending those 100,000", "s", "many-ending", "their set-up", "many-setup", None),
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
    for work, unit, our_series, peer_name, peer_series, target in ROWS:
        if our_series in series:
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
    """Two bars for each timed comparison with librdmacm, scaled so that the slower fills the row."""
    rows = [it for it in rows if it.unit in ("µs each", "ms") and it.peer_name == "librdmacm"]
    shapes = ['<text x="10" y="22" font-weight="bold">Median and range under emulation; shorter is better</text>']
    for index, it in enumerate(rows):
        top, scale = 40 + 50 * index, 300 / max(it.ours.most, it.peer.most)
        shapes.append(f'<text x="10" y="{top + 22}">{it.work}</text>')
        for y, name, bar, colour in ((top, "ib_accord", it.ours, "#1f6fb4"), (top + 19, it.peer_name, it.peer, "#aaa")):
            least, most = 250 + bar.least * scale, 250 + bar.most * scale
            shapes += [
                f'<rect x="250" y="{y}" width="{bar.median * scale:.0f}" height="16" fill="{colour}"/>',
                f'<path d="M{least:.0f} {y + 8}H{most:.0f}" stroke="black"/>',
                f'<text x="{most + 6:.0f}" y="{y + 13}">{name}: {bar.median:,.0f} {it.unit}</text>',
            ]
    size = f'width="740" height="{40 + 50 * len(rows)}"'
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
