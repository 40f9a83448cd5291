"""Ctrl-C, at a moment when it leaves nothing half done.

While a mode of PyTorch is being entered or left, it would leave that mode on, or become another
error. In a finaliser it would be lost.
"""

import signal
import threading
import traceback
from types import FrameType
from typing import Any

UNSAFE = {"__enter__", "__exit__", "_push_mode", "_pop_mode", "restore"}

_waiting: list[bool] = []


def take_interrupt() -> None:
    """Raises one that was put off."""
    if _waiting and threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt


class Interrupts:
    def __init__(self) -> None:
        self.is_put_off = False
        self._handler: Any = signal.getsignal(signal.SIGINT)
        self._is_on = (
            callable(self._handler) and threading.current_thread() is threading.main_thread()
        )

    def _handle(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handler(number, frame)
        except KeyboardInterrupt:
            _waiting.append(True)
            names = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
            if not self.is_put_off and (len(_waiting) > 1 or not names & UNSAFE):
                raise

    def __enter__(self) -> "Interrupts":
        if self._is_on:
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A debugger may have put in its own.
        if self._is_on and signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, self._handler)
        if self._is_on and _waiting:
            _waiting.clear()
            if kind is not KeyboardInterrupt:
                raise KeyboardInterrupt from None
