# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Where the caller's own QPs come from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ._errors import Error
from ._handles import Connection


@dataclass(frozen=True, kw_only=True)
class Need:
    """The library's request for one QP.

    Attributes:
        type: "rc" for a lane of a connection, or "ud" for a datagram endpoint or multicast.
        device: The name of the device that it must be on.
        max_datagram: The longest payload that a UD QP may receive.
        conn: The connection, or None if you have not been given it yet, as in a mesh.
        user_data: That of the connection, or else of the endpoint.
        data: The peer's private data, if it has come.
    """

    type: Literal["rc", "ud"]
    device: str
    port_num: int
    max_datagram: int
    lane: int = 0
    conn: Connection | None = None
    user_data: Any = None
    peer: str | None = None
    key: int = 0
    data: bytes = b""


class Supplier:
    """Makes pyverbs QPs for an Accord, which sets their states. Override `supply`, and the rest as you need.

    The methods run one at a time, in whichever thread is calling the Accord. They must not call the Accord,
    except for `wake`: that raises an Error.
    """

    def supply(self, need: Need) -> Any:
        """Returns an unused pyverbs QP on `need.device`, in any state.

        A connect may ask more than once, since the loser of a crossing needs another QP. An exception ends the
        connection, except that the library asks again for a while after ENOMEM, EAGAIN, ENOBUFS, EMFILE or ENFILE.
        """
        raise Error("a QP is needed, and none is left", advice="hand more over with qps=, or override supply")

    def _has_qps(self) -> bool:
        return getattr(self.supply, "__func__", None) is not Supplier.supply

    def post_receives(self, qp: Any) -> None:
        """The QP is in INIT, and the peer may send as soon as this returns."""

    def retire(self, qp: Any) -> None:
        """The QP is in ERR, and will carry no more. Its buffers may go, but do not close it yet."""

    def take_back(self, qp: Any) -> None:
        """The library drops its reference, once a used QP has rested. You may close it, or supply it again."""

    def discard(self, qp: Any) -> None:
        """In place of `take_back`: you supplied the QP again, but its device cannot reuse it."""
        qp.close()
