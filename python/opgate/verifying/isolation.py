"""A Launcher in a worker process, which later calls use again."""

import atexit
import contextlib
import importlib
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from multiprocessing import connection
from pathlib import Path
from typing import Any

from opgate.core import shipping
from opgate.core.errors import Problem, explain, in_a_line
from opgate.core.pickling import dumps
from opgate.native.tree import PACKAGE
from opgate.verifying.closures import globals_behind
from opgate.verifying.functions import Function
from opgate.verifying.launcher import Launched, Launcher, Order
from opgate.verifying.surroundings import read_settings, write_settings

START = """import json, sys
sys.path[:] = json.loads(sys.argv.pop())
from opgate.verifying.isolation import serve
serve(int(sys.argv.pop()), int(sys.argv.pop()))
"""


class KernelError(Exception):
    """What the kernel raised in the worker, with its traceback."""


def how_it_ended(status: int) -> str:
    if status < 0:
        return f"crashed with {signal.Signals(-status).name}"
    return f"exited with the status {status}"


def _surroundings() -> tuple[Any, ...]:
    """A worker serves only while these are as when it started."""
    volatile = ("PYTEST_CURRENT_TEST", "TORCHINDUCTOR_CACHE_DIR")
    return os.getpid(), {name: each for name, each in os.environ.items() if name not in volatile}


class Worker:
    def __init__(self) -> None:
        self.surroundings = _surroundings()
        self._channel, theirs = connection.Pipe()
        # The worker ends once nothing holds the other end of this, even if its kernel hangs.
        self._lifeline, watched = connection.Pipe()
        descriptors = watched.fileno(), theirs.fileno()
        search_path = json.dumps([*map(str, sys.path), str(PACKAGE.parent)])
        self._process = subprocess.Popen(
            [sys.executable, "-c", START, *map(str, descriptors), search_path],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        )
        theirs.close()
        watched.close()

    def ask(self, message: Any) -> Any:
        """Raises EOFError if the worker has ended."""
        data = dumps(message)
        try:
            self._channel.send_bytes(data)
            return pickle.loads(self._channel.recv_bytes())
        except (EOFError, ConnectionError) as error:
            raise EOFError(how_it_ended(self._process.wait())) from error

    def end(self) -> None:
        if self.surroundings[0] == os.getpid():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._channel.close()
        self._lifeline.close()


_workers: list[Worker] = []  # none, or one


@atexit.register
def end_worker() -> None:
    while _workers:
        _workers.pop().end()


class IsolatedLauncher:
    def __init__(self, kernel: Function, caller: str) -> None:
        modules = shipping.modules_behind([kernel.callee], caller, may_run_script=False)
        try:
            self._kernel = shipping.dumps(
                {"kernel": kernel, "globals": globals_behind(kernel.callee)}, modules
            )
        except Exception as error:
            raise Problem(f"the kernel cannot be sent to a worker ({in_a_line(error)})") from error
        self._worker: Worker | None = None

    def _open(self) -> Worker:
        if _workers and _workers[0].surroundings != _surroundings():
            end_worker()
        for may_retry in (bool(_workers), False):
            _workers[:] = _workers or [Worker()]
            try:
                problem = _workers[0].ask((self._kernel, read_settings(), Path.cwd()))
            except EOFError as error:
                problem = f"it {error}"
            if not problem:
                return _workers[0]
            end_worker()
            if not may_retry:
                break
        raise Problem(f"the worker could not load the kernel: {problem}")

    def launch(self, order: Order) -> Launched:
        try:
            if self._worker not in _workers:
                self._worker = self._open()
            launched: Launched = _workers[0].ask(order)
        except EOFError as error:
            end_worker()
            return Launched(failure=f"the kernel {error}", has_crashed=True)
        except BaseException:
            end_worker()
            raise
        if launched.has_broken_device:
            end_worker()
        return replace(launched, has_broken_device=False)


class Files:
    """Those that this process has loaded. A caller may edit one, and load it again."""

    def __init__(self) -> None:
        self._stamps: dict[str, int | None] = {}

    @staticmethod
    def _stamp(file: str) -> int | None:
        with contextlib.suppress(OSError):
            return Path(file).stat().st_mtime_ns
        return None

    def note(self) -> None:
        files = {
            getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())
        }
        files |= {
            line.partition(" /")[2] and "/" + line.partition(" /")[2]
            for line in Path("/proc/self/maps").read_text().splitlines()
            if ".so" in line
        }
        self._stamps |= {
            each: self._stamp(each) for each in files - self._stamps.keys() if isinstance(each, str)
        }

    def have_changed(self) -> bool:
        return any(self._stamp(file) != stamp for file, stamp in self._stamps.items())


def end_with_caller(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def serve(descriptor: int, lifeline: int) -> None:
    os.environ["OPGATE_IN_WORKER"] = "1"
    threading.Thread(target=end_with_caller, args=(lifeline,), daemon=True).start()
    channel, files = connection.Connection(descriptor), Files()
    launcher: Launcher
    while True:
        try:
            message = pickle.loads(channel.recv_bytes())
        except EOFError:
            return
        reply: Any = ""
        if isinstance(message, Order):
            reply = launcher.launch(message)  # noqa: F821
            reply.cause = reply.cause and KernelError(explain(reply.cause))
        elif files.have_changed():
            reply = "a file that it had loaded has changed"
        else:
            try:
                kernel, settings, folder = message
                os.chdir(folder)
                loaded = shipping.loads(kernel)
                # The caller may have patched them.
                for (module, name), value in loaded["globals"].items():
                    setattr(sys.modules.get(module) or importlib.import_module(module), name, value)
                launcher = Launcher(loaded["kernel"])
                write_settings(settings)
            except Exception as error:
                reply = in_a_line(error)
        if not isinstance(message, Order) or message.guards_allocations:
            files.note()
        channel.send_bytes(dumps(reply))
