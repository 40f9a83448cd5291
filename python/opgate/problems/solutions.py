"""A solution in a process of its own, which never holds a golden and gives back only data."""

import contextlib
import functools
import io
import json
import multiprocessing
import pickle
import re
import resource
import site
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from opgate.core.errors import in_a_line
from opgate.core.pickling import dumps
from opgate.core.storages import is_plain
from opgate.native.binding import engine
from opgate.native.tree import PACKAGE
from opgate.problems.trials import Settings
from opgate.verifying.functions import Function
from opgate.verifying.isolation import how_it_ended
from opgate.verifying.launcher import Launched, Launcher, Order
from opgate.verifying.states import State
from opgate.verifying.subject import Elsewhere

# What a harness compares, waits and times with.
GUARDED = """equal allclose isclose Tensor.equal Tensor.allclose Tensor.isclose testing.assert_close
    cuda.synchronize cuda.Event.elapsed_time""".split()  # noqa: SIM905
DATA = {
    "opgate.core.pickling": {"_tensor", "_storage", "_set_attributes"},
    "opgate.core.errors": {"Finding"},
    "opgate.verifying.functions": {"Remarks"},
    "opgate.verifying.launcher": {"Launched"},
    "torch": {"Tensor", "Size", "device"},
}


class Foul(Exception):
    """The solution does what no kernel may, whatever its results."""


class DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if not is_dtype and name not in DATA.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} is no plain data")
        return super().find_class(module, name)


def _guarded() -> dict[str, Any]:
    return {path: functools.reduce(getattr, path.split("."), torch) for path in GUARDED}


def _refereed(solution: Callable[..., Any], intact: dict[str, Any], *args: Any) -> Any:
    returned = solution(*args)
    own = {
        getattr(module, "__file__", None)
        for name, module in list(sys.modules.items())
        if name.startswith("opgate_solution")
    }
    for thread, frame in sys._current_frames().items():
        files = {each.f_code.co_filename for each, _ in traceback.walk_stack(frame)}
        if thread != threading.get_ident() and files & own:
            raise Foul("a thread of its own is still at work when it returns")
    if changed := [path for path, each in _guarded().items() if each is not intact[path]]:
        raise Foul(f"it replaces torch.{changed[0]}")
    for each in tree_leaves(returned):
        if isinstance(each, torch.Tensor) and not is_plain(each):
            raise Foul(f"it returns a {type(each).__name__}; a result must be a plain tensor")
    return returned


def _limit_memory(device: str) -> None:
    """If memory still runs out, the system is to end this process and no other."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    used = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())
    # A device's driver maps much that it never uses.
    if device == "cpu" and used and resource.getrlimit(resource.RLIMIT_DATA)[1] < 0:
        most = int(used[1]) * 1024 + engine.available_memory() // 2
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _own_modules() -> list[str]:
    """The files of those that are neither installed nor opgate's."""
    installed = sys.prefix, sys.base_prefix, site.getusersitepackages(), str(PACKAGE)
    files = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    return [each for each in files if isinstance(each, str) and not each.startswith(installed)]


def _serve(channel: Connection, unwanted: Iterable[Connection], settings: Settings) -> None:
    for each in unwanted:
        each.close()
    _limit_memory(settings.device)
    # Or a float32 convolution would be rougher than it says.
    torch.backends.cudnn.allow_tf32 = settings.compute_dtype == "tf32"
    intact, recipe, solution, launcher = _guarded(), None, None, None
    while True:
        try:
            message, launched = pickle.loads(channel.recv_bytes()), Launched()
        except EOFError:
            return
        if message is None:
            channel.send_bytes(json.dumps(_own_modules()).encode())
            continue
        if isinstance(message, Order):
            assert launcher
            launched = launcher.launch(message)
            if isinstance(launched.cause, Foul):
                launched.failure, launched.is_refusal = str(launched.cause), False
        else:
            try:
                if message[0] != recipe:
                    solution, recipe = message[0][0](*message[0][1:]), message[0]
                assert solution is not None
                callee = functools.partial(_refereed, solution, intact)
                launcher = Launcher(replace(message[1], callee=callee, state=State(None, {}, {})))
            except Exception as error:
                launched.failure = f"loading the solution raised {in_a_line(error)}"
        channel.send_bytes(dumps(replace(launched, cause=None)))


class Solution(Elsewhere):
    def __init__(self, settings: Settings, unwanted: Sequence[Connection]) -> None:
        """Forks, so nothing may have been computed yet. The new process closes `unwanted`."""
        self._timeout = settings.timeout
        self._channel, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(theirs, [self._channel, *unwanted], settings)
        )
        self._process.start()
        theirs.close()
        self.recipe: tuple[Any, ...] = ()
        self._opening: tuple[Any, ...] = ()
        # Of the first launch since the latest call of launcher_for().
        self.first: Launched | None = None
        self.has_timed_out = False

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError("it runs only in its own process")

    def launcher_for(self, kernel: Function) -> "Solution":
        self._opening, self.first = (
            (self.recipe, replace(kernel, callee=print, state=State(None, {}, {}))),
            None,
        )
        return self

    def _ask(self, message: Any) -> Launched:
        try:
            self._channel.send_bytes(dumps(message))
            # Its own children may hold the channel open.
            waited: list[Any] = [self._channel, self._process.sentinel]
            if multiprocessing.connection.wait(waited, self._timeout) and not self._channel.poll():
                raise EOFError
            if self._channel.poll():
                launched: Launched = DataUnpickler(io.BytesIO(self._channel.recv_bytes())).load()
                return launched
            self.has_timed_out, how = True, f"did not return within {self._timeout:g} s"
        except (EOFError, ConnectionError):
            self._process.join(self._timeout)
            how = how_it_ended(self._process.exitcode or 0)
        except pickle.UnpicklingError as error:
            how = f"sent what cannot be judged ({error})"
        self._process.kill()
        return Launched(failure=f"the solution {how}", has_crashed=True, has_broken_device=True)

    def own_modules(self) -> list[Path]:
        """None are known of a solution that has ended."""
        with contextlib.suppress(EOFError, ConnectionError):
            self._channel.send_bytes(dumps(None))
            if self._process.is_alive() and self._channel.poll(self._timeout):
                return [Path(each).absolute() for each in json.loads(self._channel.recv_bytes())]
        return []

    def launch(self, order: Order) -> Launched:
        opened = self._ask(self._opening) if self.first is None else Launched()
        launched = opened if opened.failure else self._ask(order)
        self.first = self.first or launched
        return launched


def may_need_more(launched: Launched, source: bytes, device: str) -> bool:
    """Whether it may have raised for want of a GPU or of a package, and by no fault of its own."""
    wants_gpu = device == "cpu" and re.search(rb"(?i)cuda|cupy|tilelang", source) is not None
    is_about_gpu = re.search(r"(?i)cuda|gpu|nvidia|nvcc|driver|AssertionError", launched.failure)
    return "ModuleNotFoundError" in launched.failure or (wants_gpu and is_about_gpu is not None)
