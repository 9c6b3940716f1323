# SPDX-License-Identifier: GPL-2.0 OR MIT
"""The exceptions."""

from __future__ import annotations

from typing import Any


class Error(OSError):
    """A failure of a call, or the end of a connection, group or route.

    It prints as what was tried, what refused and what to check.

    Attributes:
        cause: The module's name for it, such as "port_in_use", or None.
        errno: That of the system call or verb that failed, or None.
        strerror: What was tried and what refused.
        advice: What to check or do, or None.
    """

    def __init__(
        self, message: str, cause: str | None = None, errno: int | None = None, advice: str | None = None
    ) -> None:
        super().__init__(message)
        self.strerror = message
        self.cause = cause
        self.errno = errno
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.strerror}; {self.advice}" if self.advice else f"{self.strerror}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.strerror, self.cause, self.errno, self.advice)


class NoModuleError(Error):
    """The kernel module is not loaded, or has another ABI."""


class AddressError(Error, ValueError):
    """The text is not an address, or the name of the host or interface is unknown."""


class QueueFullError(Error, BlockingIOError):
    """The send queue is full. Send again after a "sent" or "multicast_sent" event."""


class ConnectionEndedError(Error, ConnectionError):
    """A connection was rejected, has failed or has gone down.

    Attributes:
        data: The private data of the peer's reject.
    """

    data = b""


class ClosedError(Error, ValueError):
    """The Accord has been closed."""
