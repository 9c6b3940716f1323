#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The Python package. Runs each test_ function in python_cases, in one process, and prints KTAP.

The process is in node 1. KTAP_ONLY=REGEX picks tests by name, and KTAP_VERBOSE=1 shows their times.
"""

import faulthandler
import os
import re
import sys
import time
import traceback

from python_cases import concurrency, connections, coroutines, errors, fixture, groups, own_qps

tests = {
    f"{module.__name__.rpartition('.')[2]}: {name.removeprefix('test_')}": test
    for module in (connections, errors, own_qps, concurrency, coroutines, groups)
    for name, test in vars(module).items()
    if name.startswith("test_")
}
tests = {name: test for name, test in tests.items() if re.search(os.environ.get("KTAP_ONLY", ""), name)}
failed = not tests

fixture.enter(1)
print(f"KTAP version 1\n1..{len(tests)}", flush=True)
for number, (name, test) in enumerate(tests.items(), 1):
    # This works even if the GIL is stuck.
    faulthandler.dump_traceback_later(3 * fixture.PATIENCE, exit=True)
    start, verdict = time.monotonic(), "ok"
    try:
        with fixture.cleanup:
            test()
    except (Exception, KeyboardInterrupt):
        print(*(f"# {line}" for line in traceback.format_exc().splitlines()), sep="\n")
        verdict, failed = "not ok", True
    if os.environ.get("KTAP_VERBOSE"):
        print(f"# {time.monotonic() - start:.1f} s")
    print(verdict, number, name, flush=True)
sys.exit(int(failed))
