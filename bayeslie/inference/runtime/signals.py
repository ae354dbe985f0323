"""Ctrl-C and SIGTERM. A handler that the user's program has set is left alone."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

type _Handler = Callable[[int, FrameType | None], object] | signal.Handlers


@contextlib.contextmanager
def _replacing(number: signal.Signals, usual: _Handler, handler: _Handler) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(number) == usual:
            stack.callback(signal.signal, number, usual)
            signal.signal(number, handler)
        yield


def terminable() -> contextlib.AbstractContextManager[None]:
    """SIGTERM, which a cluster's scheduler sends, acts as Ctrl-C."""
    return _replacing(signal.SIGTERM, signal.SIG_DFL, signal.default_int_handler)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """The signals that have come. Their KeyboardInterrupt is raised only at the end of the block."""
    signals: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        signals.append(number)

    usual = signal.default_int_handler
    with _replacing(signal.SIGINT, usual, note), _replacing(signal.SIGTERM, usual, note):
        yield signals
    if signals:
        raise KeyboardInterrupt
