"""The collector's process: one request on the command line, and one reply on the channel."""

import argparse
import importlib.util
import json
import os
import re
import socket
import struct
import sys
import threading
import traceback
from pathlib import Path

from opgate.collector.lists import collect_list, load_module, no_param_set
from opgate.collector.plain import Collected, Refusal, Request
from opgate.collector.surroundings import prepare_imports

# As in engine/workers/channel.h and channel.cpp.
CHANNEL, FRAME_MARK = 203, 0xA7E6093F


def parse_request(arguments: list[str]) -> Request:
    parser = argparse.ArgumentParser()
    parser.add_argument("--file", type=lambda text: Path(text).absolute())
    parser.add_argument("--limit", type=int)
    parser.add_argument("--variable", dest="variables", action="append", default=[])
    parser.add_argument("--or-tests", action="store_true")
    parser.add_argument("--test", dest="tests", action="append", default=[])
    parser.add_argument("--stand-in", dest="stand_ins", action="append", default=[])
    return Request(**vars(parser.parse_args(arguments)))


def needs_pytest(request: Request) -> bool:
    """Even for its list, a test module may rely on its conftest.py, which only pytest loads."""
    if request.tests or re.search(
        rb"(?m)^\s*(import|from) [\w, ]*\bpytest\b", request.file.read_bytes()
    ):
        return True
    return request.file.name.startswith("test_") and importlib.util.find_spec("pytest") is not None


def collect(request: Request) -> Collected:
    notes = prepare_imports(request.stand_ins)
    if needs_pytest(request):
        from opgate.collector.parametrized import collect_with_pytest

        collected = collect_with_pytest(request)
    else:
        module = load_module(request.file)
        found = collect_list(module, request)
        if found is None:
            raise no_param_set(module, request)
        collected = found
    collected.notes[:0] = notes
    return collected


def describe_failure(error: BaseException, file: Path) -> str:
    """One line: the exception, the module's own line, and where it was raised."""
    # pytest wraps what an import raises.
    while type(error).__module__.startswith(("_pytest", "pytest")) and error.__cause__:
        error = error.__cause__
    if isinstance(error, Refusal):
        return str(error)
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
        text = f"{type(error).__name__}: {error.msg}"
    own = [line for name, line in places if Path(name).resolve() == file.resolve()]
    if own:
        text = f"line {own[-1]}: {text}"
    beside = [place for place in places if Path(place[0]).parent == file.parent]
    if beside and Path(beside[-1][0]) != file:
        text += f" (at {Path(beside[-1][0]).name}:{beside[-1][1]})"
    if isinstance(error, ModuleNotFoundError):
        text += f"; this is {sys.executable}, and --python picks another"
    return " ".join(text.split())


def end_with_parent(channel: socket.socket) -> None:
    """We have a process group of our own, so Ctrl-C does not reach a module that hangs."""
    channel.recv(1)
    os._exit(1)


def main(arguments: list[str]) -> None:
    request = parse_request(arguments)
    channel = socket.socket(fileno=CHANNEL)
    channel.set_inheritable(False)
    threading.Thread(target=end_with_parent, args=[channel], daemon=True).start()
    # A module may parse the command line.
    sys.argv[:] = [str(request.file)]
    streams = [sys.stdout, sys.stderr]
    try:
        reply = json.dumps(collect(request), default=vars, ensure_ascii=False)
    except BaseException as error:  # a module may call sys.exit
        reply = json.dumps({"error": describe_failure(error, request.file)}, ensure_ascii=False)
    for stream in streams:
        if not stream.closed:
            stream.flush()
    payload = reply.encode(errors="replace")
    channel.sendall(struct.pack("=II", FRAME_MARK, len(payload)) + payload)
    # The module's threads and exit handlers are not waited for.
    os._exit(0)
