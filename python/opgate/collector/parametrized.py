"""A test module, as pytest itself collects it. No test and no fixture runs."""

import contextlib
import inspect
import io
import math
import os
from collections.abc import Sized
from types import ModuleType
from typing import Any

import pytest

from opgate.collector.lists import collect_list, no_param_set
from opgate.collector.marks import read_marks
from opgate.collector.plain import Collected, Entry, Flattener, Refusal, Request

PYTEST_FIXTURES = {
    "request",
    "tmp_path",
    "monkeypatch",
    "capsys",
    "capfd",
    "caplog",
    "pytestconfig",
}


def path_of(node: Any) -> list[str]:
    """The classes around a test, then its function."""
    classes = [each.name for each in node.listchain() if isinstance(each, pytest.Class)]
    return [*classes, node.originalname]


def is_named(path: list[str], name: str) -> bool:
    return f"::{name}::" in f"::{'::'.join(path)}::"


class Recorder:
    """A pytest plugin. It takes items as they are made, before anything reorders or drops them."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.module: ModuleType | None = None
        self.items: list[Any] = []
        self.paths: list[list[str]] = []
        self.notes: list[str] = []
        self.failure: BaseException | None = None

    def has_list(self) -> bool:
        return any(name in vars(self.module) for name in self.request.variables if self.module)

    def is_wanted(self, path: list[str]) -> bool:
        return not self.request.tests or any(is_named(path, name) for name in self.request.tests)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        self.module = collector.module
        if self.has_list() or not self.request.or_tests:
            if (
                any(
                    mark.name == "parametrize"
                    for mark in getattr(obj, "pytestmark", [])
                    if inspect.isfunction(obj)
                )
                and self.request.or_tests
            ):
                self.notes.append(
                    f"the test {name} is left out, since there is a list; --test picks it"
                )
            return []
        if isinstance(obj, type) and collector.istestclass(obj, name) and "__init__" in vars(obj):
            self.notes.append(
                f"the class {name} has an __init__, so pytest collects no test from it"
            )
        if isinstance(obj, type) or not collector.istestfunction(obj, name):
            return None
        classes = [each.name for each in collector.listchain() if isinstance(each, pytest.Class)]
        self.paths.append([*classes, name])
        return None if self.is_wanted(self.paths[-1]) else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """pytest would take minutes to build a product that is refused anyway."""
        marks = metafunc.definition.iter_markers("parametrize")
        lists = [mark.args[1] if mark.args[1:] else mark.kwargs.get("argvalues") for mark in marks]
        count = len(self.items) + math.prod(len(each) for each in lists if isinstance(each, Sized))
        if count > self.request.limit:
            name = metafunc.definition.name
            raise Refusal(f"{name}: this makes {count} cases; the limit is {self.request.limit}")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        # The methods of a unittest class come without the hook above.
        if isinstance(item, pytest.Function) and self.is_wanted(path_of(item)):
            self.items.append(item)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo is not None:
            self.failure = self.failure or call.excinfo.value

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            _, line, reason = report.longrepr
            self.failure = Refusal(f"line {line}: the module skips itself ({reason})")


def run_pytest(request: Request) -> Recorder:
    # The user's usual flags and installed plugins could shuffle, deselect or distribute tests.
    os.environ.pop("PYTEST_ADDOPTS", None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    flags = [
        "--collect-only",
        "-qq",
        "--assert=plain",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:warnings",
    ]
    flags += ["-o", "addopts=", "-o", "required_plugins="]
    recorder = Recorder(request)
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        status = pytest.main([*flags, str(request.file)], plugins=[recorder])
    if recorder.failure is not None:
        raise recorder.failure
    if status not in {pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED}:
        raise Refusal(f"pytest cannot collect it: {' '.join(out.getvalue().split())[-600:]}")
    return recorder


def make_entry(item: Any, flattener: Flattener) -> Entry:
    place = "::".join([*path_of(item)[:-1], item.name])
    values = flattener.flatten(item.callspec.params, place)
    return Entry(
        place, place, values, True, read_marks(item.iter_markers(), item.module, item.config)
    )


def notes_on_arguments(item: Any) -> list[str]:
    """A default or a plain fixture may be what decides the test's call."""
    return [
        f"{'::'.join(path_of(item))} has the argument {name}, which is not parametrized "
        "and so not converted; see --default"
        for name in inspect.signature(item.obj).parameters
        if name not in item.callspec.params and name not in PYTEST_FIXTURES
    ]


def collect_with_pytest(request: Request) -> Collected:
    recorder = run_pytest(request)
    if recorder.module is not None and (found := collect_list(recorder.module, request)):
        found.notes += recorder.notes
        return found
    for name in request.tests:
        if not any(is_named(path, name) for path in recorder.paths):
            known = ", ".join("::".join(path) for path in recorder.paths) or "none"
            raise Refusal(f"it has no test {name}; its tests are {known}")
    items = [item for item in recorder.items if hasattr(item, "callspec")]
    if not items:
        raise no_param_set(recorder.module, request)
    tests = dict.fromkeys("::".join(path_of(item)) for item in items)
    others = ["::".join(path_of(item)) for item in recorder.items if not hasattr(item, "callspec")]
    flattener = Flattener()
    return Collected(
        next(iter(tests)) if len(tests) == 1 else f"{len(tests)} tests",
        [make_entry(item, flattener) for item in items],
        [
            *recorder.notes,
            *dict.fromkeys(note for item in items for note in notes_on_arguments(item)),
            *(f"{name} has no parameters, so it gives no case" for name in others),
        ],
    )
