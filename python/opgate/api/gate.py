"""check(): the cases and probes of e2e_runner, for a function in hand."""

import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from opgate.api import observers
from opgate.api.operators import built_in_operators
from opgate.api.report import Report, Row
from opgate.core import shipping
from opgate.core.literals import plain
from opgate.core.pickling import operator_path
from opgate.native.binding import engine
from opgate.native.tree import bundled_cases
from opgate.spec.plugins import ANY_API

Cases = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
SHORT_NAMES = {
    "name": "testcase_name",
    "shapes": "tensor_view_shapes",
    "dtypes": "tensor_dtypes",
    "ranges": "input_data_ranges",
}


def write_cases(cases: Iterable[Mapping[str, Any]], api_name: str, file: Path) -> Path:
    rows = []
    for number, case in enumerate(cases):
        row = {SHORT_NAMES.get(key, key): plain(value) for key, value in case.items()}
        if isinstance(row.get("tensor_dtypes"), str) and row["tensor_dtypes"].isidentifier():
            row["tensor_dtypes"] = [row["tensor_dtypes"]]
        row = {"testcase_name": f"case{number}", "api_name": api_name} | row
        rows.append(list(row.items()))
    if not rows:
        raise ValueError("cases is empty")
    file.write_bytes(engine.case_file_text(rows).encode())
    return file


@dataclass
class Job:
    """One run of e2e_runner."""

    fn: Callable[..., Any] | None
    op: str | None
    cases: Cases | None
    caller: str
    golden: Callable[..., Any] | None = None
    spec: type | None = None
    probe: bool | str = False
    compile: bool | str = False
    device: str = "cpu"
    seed: int = 0
    compute_dtype: str | torch.dtype | None = None
    accumulate: str | torch.dtype | None = None
    supports: Mapping[str, Any] | None = None
    only: Sequence[str] = ()
    flags: Sequence[str] = ()
    skip: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.cases is not None and not isinstance(self.cases, str | os.PathLike):
            self.cases = list(self.cases)

    def _names_own_api(self) -> bool:
        """Whether the cases may name another callable than `fn`."""
        if self.op is not None or self.cases is None or isinstance(self.cases, str | os.PathLike):
            return True
        return any(engine.letters_of(key) == "apiname" for case in self.cases for key in case)

    def _name(self) -> str:
        name = re.sub(r"\W", "", getattr(self.fn, "__name__", ""))
        return name if name.isidentifier() and name not in ("lambda", "unpack") else "function"

    def _api_name(self) -> str:
        if self.op in built_in_operators():
            return built_in_operators()[self.op].api_name
        if self.op is not None and "." not in self.op:
            raise ValueError(
                f"op is {self.op!r}; it must be a dotted path, or one of "
                f"{', '.join(built_in_operators())}"
            )
        return self.op or operator_path(self.fn) or f"{shipping.MODULE}.{self._name()}"

    def _case_file(self, folder: Path) -> Path:
        if self.cases is None and self.op not in built_in_operators():
            raise ValueError("only a built-in operator has cases of its own; give cases")
        if self.cases is None:
            return bundled_cases(built_in_operators()[str(self.op)].name)
        if isinstance(self.cases, str | os.PathLike):
            return Path(self.cases)
        return write_cases(self.cases, self._api_name(), folder / "cases.csv")

    def _shipping_flags(self, folder: Path) -> list[str]:
        values: dict[str, Any] = {self._name(): self.fn}
        spec = self.spec
        if self.golden is not None:
            spec = type(
                spec.__name__ if spec else "check",
                (spec,) if spec else (),
                {"golden": staticmethod(self.golden), "_is_plain": True},
            )
        if spec is not None:
            values["__spec__"] = {ANY_API: spec}
        modules = shipping.modules_behind([self.fn, self.golden, self.spec], self.caller)
        file = shipping.pack(folder, values, modules)
        flags = [f"--import={file}"] + [f"--plugin={file}"] * (spec is not None)
        if self.fn is not None and self._names_own_api():
            flags.append(f"--provider={self._name()}={shipping.MODULE}.{self._name()}")
        return flags

    def _flags(self, folder: Path) -> list[str]:
        legs = {False: [], True: ["-c"], "static": ["-c"], "dynamic": ["-d"], "both": ["-c", "-d"]}
        if self.compile not in legs:
            raise ValueError(
                f"compile is {self.compile!r}; it must be a bool, 'static', 'dynamic' or 'both'"
            )
        flags = [
            f"--python={sys.executable}",
            f"--torch-device={self.device}",
            f"--seed={self.seed}",
            f"--probe={str(self.probe).lower()}",
            *legs[self.compile],
        ]
        for name, word in (("compute-dtype", self.compute_dtype), ("accumulate", self.accumulate)):
            flags += [] if word is None else [f"--{name}={plain(word)}"]
        if self.supports is not None:
            (folder / "supports.json").write_text(json.dumps({self._api_name(): self.supports}))
            flags.append(f"--supports={folder / 'supports.json'}")
        if self.skip:
            flags.append(
                f"--skip-probes={self.skip if isinstance(self.skip, str) else ','.join(self.skip)}"
            )
        if self.only:
            flags.append(
                f"--testcase={self.only if isinstance(self.only, str) else ','.join(self.only)}"
            )
        return [*flags, *self._shipping_flags(folder), *self.flags]

    def _call(self, folder: Path, flags: list[str]) -> engine.CommandResult:
        arguments = [f"--input={self._case_file(folder)}", *flags]
        try:
            return engine.run(arguments)
        except ValueError as error:
            raise RuntimeError(str(error)) from None

    def case_names(self) -> list[str]:
        with tempfile.TemporaryDirectory() as name:
            return self._call(Path(name), ["--list"]).names

    def run(self) -> Report:
        if "OPGATE_IN_WORKER" in os.environ:
            raise RuntimeError(
                "opgate.check ran while a worker imported its module; call it in a test, "
                "or under `if __name__ == '__main__'`"
            )
        folder, is_needed = Path(tempfile.mkdtemp(prefix="opgate-check-")), False
        try:
            result = self._call(folder, [f"--output={folder}/result.csv", *self._flags(folder)])
            if isinstance(self.cases, list) and (keys := result.ignored_columns):
                raise ValueError(
                    f"cases has the key {keys[0]!r}, which is no column of a case file"
                )
            # The rerun commands name its files, and the user's own reports show those of all rows.
            is_needed = result.exit_status == 1 or any(
                flag.startswith(("--ht", "--ju")) for flag in self.flags
            )
        finally:
            if not is_needed:
                shutil.rmtree(folder, ignore_errors=True)
        for text in result.warnings:
            print(f"warning: {text}", file=sys.stderr)
        rows = [
            Row(
                each["name"].removesuffix(f" [{each['provider']}]"),
                each["outcome"],
                each["reason"],
                each,
            )
            for each in json.loads(result.cases or "[]")
        ]
        for text in dict.fromkeys(row.details["warning"] for row in rows if row.details["warning"]):
            warnings.warn(f"opgate: {text}", stacklevel=3)
        return Report(rows, result.problems)


def calling_module() -> str:
    return str(sys._getframe(2).f_globals.get("__name__", "__main__"))


def check(
    fn: Callable[..., Any],
    op: str | None = None,
    cases: Cases | None = None,
    *,
    golden: Callable[..., Any] | None = None,
    spec: type | None = None,
    probe: bool | str = False,
    compile: bool | str = False,
    device: str = "cpu",
    seed: int = 0,
    compute_dtype: str | torch.dtype | None = None,
    accumulate: str | torch.dtype | None = None,
    supports: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    flags: Sequence[str] = (),
    skip: str | Sequence[str] = (),
) -> Report:
    """Runs the cases on `fn` in a worker process, and raises GateFailure with the diagnosis.

    It raises too if no case is judged. The report has a row for each case.

    Args:
        fn: Any callable, a closure too.
        op: What it implements: a built-in operator, or a torch callable by its dotted path.
        cases: A case file, or dicts by column, in which `name`, `shapes`, `dtypes` and `ranges`
            are short for their columns. A built-in operator has cases of its own.
        golden: A reference function. With no `op`, this or `spec` is needed.
        spec: A plugin's class.
        probe: `True`, or kinds as for `--probe`.
        compile: `True` or `"static"`, `"dynamic"`, or `"both"`.
        device: As `--torch-device`.
        seed: As `--seed`.
        compute_dtype: As `--compute-dtype`.
        accumulate: As `--accumulate`.
        supports: The operator's entry of `--supports`, as a dict.
        only: Names of cases or probes, such as a failure's.
        flags: Any other flags of `e2e_runner`.
        skip: Kinds of probe to leave out, or words of their labels.
    """
    __tracebackhide__ = True
    if not callable(fn):
        raise TypeError(f"fn is {fn!r}; it must be callable")
    report = Job(
        fn,
        op,
        cases,
        calling_module(),
        golden,
        spec,
        probe,
        compile,
        device,
        seed,
        compute_dtype,
        accumulate,
        supports,
        only,
        flags,
        skip,
    ).run()
    observers.tell(report)
    report.raise_unless_passed()
    return report
