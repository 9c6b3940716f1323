# SPDX-License-Identifier: GPL-2.0
"""usage: pyverbs_echo.py server|client ADDRESS

Sends a word there and back, on synchronous ids. Both sides then wait to be killed.
"""

import signal
import sys

from pyverbs import cm_enums
from pyverbs.cmid import CMID, AddrInfo
from pyverbs.qp import QPCap, QPInitAttr

WORD = "hello"
role, address = sys.argv[1:]
qp = QPInitAttr(cap=QPCap(max_send_wr=1, max_recv_wr=1))

if role == "server":
    info = AddrInfo(src=address, src_service="7701", port_space=cm_enums.RDMA_PS_TCP, flags=cm_enums.RAI_PASSIVE)
    listener = CMID(creator=info, qp_init_attr=qp)
    listener.listen()
    conn = listener.get_request()
else:
    conn = CMID(creator=AddrInfo(dst=address, dst_service="7701", port_space=cm_enums.RDMA_PS_TCP), qp_init_attr=qp)

received, sent = conn.reg_msgs(len(WORD)), conn.reg_msgs(len(WORD))
conn.post_recv(received)
if role == "server":
    conn.accept()
    conn.get_recv_comp()
    sent.write(received.read(len(WORD), 0).upper(), len(WORD))
    conn.post_send(sent)
else:
    conn.connect()
    sent.write(WORD, len(WORD))
    conn.post_send(sent)
    conn.get_recv_comp()
    print("the server says", received.read(len(WORD), 0).decode(), flush=True)
signal.pause()
