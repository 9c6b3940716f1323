#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR MIT
"""usage: hello.py PEER:PORT GREETING

Run it on two hosts, in any order, each with the other's address. Each prints the other's greeting.
"""

import sys

import ibaccord


def main(peer: str, greeting: str) -> None:
    awaited = {"sent", "message"}
    with ibaccord.Accord() as accord:
        endpoint = accord.bind("*:" + peer.rpartition(":")[2])
        conn = accord.connect(endpoint, peer)
        for event in accord:
            if event.type == "up":
                accord.send(conn, greeting.encode())
            elif event.type == "message":
                print(repr(event.data)[2:-1])
            elif event.last:
                # A peer that has all it needs may go before its ACK reaches us.
                sys.exit(str(event.error) if "message" in awaited else 0)
            awaited.discard(event.type)
            if not awaited:
                break


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
