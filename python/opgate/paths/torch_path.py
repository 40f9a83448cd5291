"""The steps of a leg that runs in Python, for one case after another."""

import contextlib
import functools
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch

from opgate.core.arguments import Argument, as_passed, labelled_tensors
from opgate.core.environment import Callee
from opgate.core.errors import DeviceFault, Finding, Problem, Refusal, Unable, explain
from opgate.core.gradients import Cotangents, with_gradients
from opgate.core.nests import labelled
from opgate.core.outlines import Outline, key_of
from opgate.core.tensors import as_tensor, bits_of, is_same_view, leaves_of
from opgate.native.binding import engine
from opgate.paths import autotuners, replays
from opgate.paths.allocations import guarded_call
from opgate.paths.far_offsets import Reach, far_away
from opgate.paths.generated_code import subnormals_restored_after_compiling
from opgate.paths.guards import poison
from opgate.paths.preprocessing import Preprocessing
from opgate.paths.refusals import is_refusal
from opgate.paths.schemas import (
    NO_META_KERNEL,
    broken_promises,
    is_custom_operator,
    on_meta,
    undeclared_write,
    undeclared_writes,
)
from opgate.paths.staging import ARRIVING_LATE, Stage, device_count, open_device
from opgate.paths.timing import Timer, platform_of
from opgate.spec.pattern import Patterns


def written_tensors(arguments: list[Argument]) -> list[torch.Tensor]:
    return [tensor for each in arguments if each.role != "input" for tensor in each.tensors]


class TorchPath(engine.Launcher):
    """A subclass makes the call."""

    def __init__(self, patterns: Patterns, settings: engine.PythonSettings) -> None:
        super().__init__()
        self._patterns = patterns
        self.device = open_device(patterns.environment.device_name)
        self.can_guard = patterns.environment.is_our_torch and self.device.type == "cpu"
        self._checks = settings.path.checks
        self._results: deque[list[Any]] = deque(maxlen=engine.RESULTS_KEPT + 1)
        self._stage = Stage(self.device, [])
        self._callee: Callee
        self._outline: Outline | None = None  # of the golden's results
        self.timer = Timer(self._stage, self.device, tuple)
        # The arguments that only the case declares as written.
        self.claimed: Collection[str] = ()

        self.preprocessing = Preprocessing(None)
        self._cotangents = Cotangents()  # of the timed launches
        self._is_further_launch = self._replays = self._is_learnt = False
        # The configuration that autotuners are to take, and how many each of them has.
        self._config: int | None = None
        self._counts: list[int] = []
        self._findings: list[engine.Finding] = []
        self._unchecked: list[str] = []
        self._evidence: dict[str, int] = {}

    def _forward(self, arguments: list[Argument]) -> Any:
        raise NotImplementedError

    def _inspect(self, results: list[torch.Tensor]) -> None:
        """Looks at the first launch of a case."""

    def describe_device(self) -> engine.TorchDevice:
        return engine.TorchDevice(
            name=str(self.device), count=device_count(self.device), can_guard=self.can_guard
        )

    def bind(self, call: engine.PythonCall) -> str:
        """Returns what will run."""
        patterns = self._patterns
        self.unbind()
        self._outline = patterns.outlines.get(key_of(call))
        self.claimed, self._is_learnt = patterns.binding_of(call).claimed, call.is_learnt
        self._callee = patterns.environment.callee(call.function, call.api_name, call.provider)
        self._stage = Stage(self.device, patterns.arguments_of(call))
        self.preprocessing = Preprocessing(patterns.of(call) if call.pattern else None)
        return self._callee.label

    def unbind(self) -> None:
        self._stage = Stage(self.device, [])
        self.timer = Timer(self._stage, self.device, tuple)
        self._results.clear()
        self._cotangents = Cotangents()
        self._findings, self._unchecked = [], []

    def ready_further_launch(self, procedure: str, number: int) -> str:
        """For the checks that would change which kernel runs. Says how that launch differs."""
        if procedure == "other_configs":
            manner = autotuners.manner_of(number, max(self._counts, default=0))
            self._config, self._counts = number if manner else None, []
            return manner
        if procedure == "graph_replay":
            self._replays = not number and self.device.type == "cuda"
            if not number and not self._replays:
                raise Unable("only a CUDA device replays a graph")
            return replays.MANNER * self._replays
        manners = ["new tensors are poisoned"] * (not self.can_guard)
        manners += [ARRIVING_LATE] * self._stage.has_streams
        self._is_further_launch = self._checks and bool(manners) and not number
        return f"where {' and '.join(manners)}" if self._is_further_launch else ""

    def _note(self, findings: Iterable[Finding]) -> None:
        self._findings += [engine.Finding(*each) for each in findings]

    def _call(self, arrives_late: bool) -> Any:
        given = self._stage.arguments
        config, self._config = self._config, None
        is_replay, self._replays = self._replays, False
        # The engine has shifted the indices.
        reaches = {
            view.label: Reach.of(view)._replace(index_shift=0)
            for each in given
            for view in each.views
        }
        with contextlib.ExitStack() as stack:
            if arrives_late:
                self._unchecked += stack.enter_context(self._stage.arriving_late())
            stack.enter_context(autotuners.choosing(config, self._counts))
            tensors = labelled_tensors(given)
            passed = stack.enter_context(far_away(tensors, reaches))
            arguments = [each.mapped(lambda _, view: passed[view.label]) for each in given]
            call = functools.partial(self._forward, arguments)
            if self._callee.has_backward:
                call = functools.partial(with_gradients, self._forward, arguments)
            result = replays.replayed(call, self._stage.preserved()) if is_replay else call()
            self._stage.synchronize()
        # A pool that was moved is returned as the one that it stands for.
        return next((tensors[label] for label in passed if passed[label] is result), result)

    def _run(self) -> list[torch.Tensor]:
        is_further, self._is_further_launch = self._is_further_launch, False
        call = functools.partial(self._call, is_further and self._stage.has_streams)
        if is_further and not self.can_guard:
            result, allocations = guarded_call(call, self._stage.preserved())
            leaves = [each for each in self._leaves_of(result) if isinstance(each, torch.Tensor)]
            results = dict(labelled(leaves[0] if len(leaves) == 1 else leaves, "result"))
            self._note(allocations.findings(results))
            self._unchecked += allocations.unguarded(results)
        else:
            result = call()
        if self._outline and (difference := Outline.of(result).difference(self._outline)):
            self._findings.append(engine.Finding("", "type", difference))
        return self._leaves_of(result)

    def _upload(self, only_written: bool = False) -> None:
        self.preprocessing.undo()
        self._stage.upload(only_written)
        self.preprocessing.apply(self._stage.arguments)
        self._stage.synchronize()

    def _download(self) -> None:
        self.preprocessing.undo()
        self._stage.download()

    def _leaves_of(self, result: Any) -> list[torch.Tensor]:
        written = written_tensors(self._stage.arguments)
        # A written argument that is returned too is judged once.
        return [
            each
            for each in leaves_of(result)
            if each is not None and not any(is_same_view(each, tensor) for tensor in written)
        ]

    @subnormals_restored_after_compiling()
    def launch(self) -> engine.Launch:
        self._upload()
        # A schema or a name may declare a write that only some data brings about. A case may not.
        idle = [
            each
            for each in self._stage.arguments
            if each.role == "in_place" and each.name in self.claimed and not self._results
        ]
        before = [[(tensor._version, bits_of(tensor)) for tensor in each.tensors] for each in idle]
        start = time.perf_counter()
        try:
            leaves = self._run()
        except DeviceFault:
            raise
        except Problem as problem:
            self._stage.synchronize()  # what raised may have been a fault of the device
            self._download()
            problem.is_ordinary = True
            raise
        seconds = time.perf_counter() - start
        self._download()

        for each, earlier in zip(idle, before, strict=True):
            if all(
                tensor._version == version and torch.equal(bits_of(tensor), bits)
                for tensor, (version, bits) in zip(each.tensors, earlier, strict=True)
            ):
                self._findings.append(
                    engine.Finding(
                        each.name,
                        "declared",
                        "it is declared as written, but the call left it as it was",
                    )
                )
        if not self._results:
            self._inspect([as_tensor(each) for each in leaves])
        launch = self._reply(leaves)
        launch.microseconds, launch.evidence = seconds * 1e6, self._evidence
        return launch

    def _is_of_an_argument(self, result: torch.Tensor) -> bool:
        return any(
            result.untyped_storage().data_ptr() == tensor.untyped_storage().data_ptr()
            for each in self._stage.arguments
            for tensor in each.tensors
        )

    def _reply(self, leaves: list[Any]) -> engine.Launch:
        """Keeps the results alive, and hands over what has been found."""
        home = torch.empty(0, device=self.device).device
        for each in leaves:
            if isinstance(each, torch.Tensor) and each.device != home:
                self._findings.append(
                    engine.Finding(
                        "", "device", f"a result is on {each.device}; it must be on {home}"
                    )
                )
        results = [as_tensor(each) for each in leaves]
        on_host = [
            torch.zeros_like(each, device="cpu") if each.is_meta else each.cpu() for each in results
        ]
        self._results.append([results, on_host])
        returned = [
            engine.ReturnedTensor(
                copy=copy,
                origin=result.data_ptr(),
                is_view=result.is_meta or self._is_of_an_argument(result),
            )
            for result, copy in zip(results, on_host, strict=True)
        ]
        reply = engine.Launch(returned=returned, findings=self._findings, unchecked=self._unchecked)
        self._findings, self._unchecked = [], []
        return reply

    def _timed_function(self) -> Callable[..., Any]:
        return self._callee.function

    @subnormals_restored_after_compiling()
    def start_timing(self, replays: bool) -> tuple[bool, str]:
        function, arguments = self._timed_function(), self._stage.arguments

        def bound_to(each: list[Argument]) -> Callable[[], Any]:
            positional, keywords = as_passed(each)
            return functools.partial(function, *positional, **keywords)

        call = bound_to(arguments)
        if self._callee.has_backward:
            call = functools.partial(
                with_gradients, lambda each: bound_to(each)(), arguments, self._cotangents
            )
        self.timer = Timer(self._stage, self.device, call)
        self._upload()
        return replays and self.timer.capture(), platform_of(self.device)

    def poison_results(self) -> None:
        """Their memory will be used again, and a launch that writes nothing must not find them."""
        earlier = leaves_of([self.timer.result, [results for results, _ in self._results]])
        for each in earlier if self._checks else ():
            is_plain = isinstance(each, torch.Tensor) and each.layout == torch.strided
            if is_plain and not self._is_of_an_argument(each):
                poison(each)

    def upload(self) -> None:
        self._results.clear()
        self._cotangents.restore()
        self._upload(only_written=True)

    @subnormals_restored_after_compiling()
    def timed_launch(self) -> float:
        return self.timer.launch()

    def time_copy(self, size: int) -> float:
        return self.timer.copy(size)

    def timed_results(self) -> engine.Launch:
        self._download()
        return self._reply(self._leaves_of(self.timer.result))

    def _undeclared_writes(self) -> list[str]:
        arguments = self._stage.arguments
        return undeclared_writes(
            self._callee.function,
            [each.name for each in arguments if not each.by_keyword],
            [each.name for each in arguments if each.role != "input"],
        )


class EagerPath(TorchPath):
    def bind(self, call: engine.PythonCall) -> str:
        return f"{super().bind(call)}, under PyTorch {torch.__version__}"

    def _forward(self, arguments: list[Argument]) -> Any:
        positional, keywords = as_passed(arguments)
        try:
            return self._callee.function(*positional, **keywords)
        except Problem:
            raise
        except Exception as error:
            raise (Refusal if is_refusal(error, self._is_learnt) else Problem)(
                explain(error)
            ) from error

    def _inspect(self, results: list[torch.Tensor]) -> None:
        function = self._callee.function
        self._note(map(undeclared_write, self._undeclared_writes()))
        if self._callee.has_backward or not is_custom_operator(function):
            return

        def call_on_meta() -> list[Any]:
            arguments = [
                each.mapped(lambda tensor, _: on_meta(tensor)) for each in self._stage.arguments
            ]
            written = written_tensors(arguments)
            return [
                each
                for each in leaves_of(self._forward(arguments))
                if each is not None and all(each is not tensor for tensor in written)
            ]

        findings = broken_promises(function, call_on_meta, results)
        self._note(findings or ())
        self._unchecked += [NO_META_KERNEL] * (findings is None)
