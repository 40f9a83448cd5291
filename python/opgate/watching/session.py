"""Takes each call from the taps, and has those judged that are due."""

import contextlib
import functools
import itertools
import sys
import threading
import weakref
from bdb import BdbQuit
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from opgate.api.verified import some_of
from opgate.core.environment import overloads_of
from opgate.core.errors import in_a_line
from opgate.core.tensors import as_doubles, is_inexact
from opgate.verifying.functions import gradient_label
from opgate.verifying.options import Options
from opgate.verifying.plans import NO_GRADIENT, Entry
from opgate.watching import taps
from opgate.watching.calls import Call, aside
from opgate.watching.drift import Drift
from opgate.watching.gradients import Backward, Pass
from opgate.watching.kept import Kept
from opgate.watching.sampling import Sampler
from opgate.watching.sites import Site, entry_saying
from opgate.watching.targets import Target, Targets

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


@dataclass
class Listener:
    handle: Callable[[taps.Callee, Args, Kwargs], Any]
    was_traced: bool = False

    def __call__(self, call: taps.Callee, args: Args, kwargs: Kwargs) -> Any:
        return self.handle(call, args, kwargs)


class PerThread(threading.local):
    def __init__(self) -> None:
        self.is_judging = False
        # One call may pass two taps of its target.
        self.entered: set[Target] = set()


def _has_nan(call: Call) -> bool:
    """Minus infinity is a mask's."""
    given = (as_doubles(each) for each in call.pair.arguments.values() if is_inexact(each))
    return not all((each < torch.inf).all() for each in given)


class Session:
    def __init__(
        self, targets: Targets, options: Options, every: int | None, wants_gradients: bool
    ) -> None:
        self._targets, self._options, self._every = targets, options, every
        self.wants_gradients, self.caller = wants_gradients, options.caller
        self._paths = {id(each): path for path, each in targets.modules.items()}
        self._sites: dict[tuple[Target, str], Site] = {}
        self._listeners: list[tuple[Target | None, Listener]] = []
        self._thread = PerThread()
        # A verdict gives the module other tensors for a while.
        self._turn = threading.RLock()
        self._is_on, self._steps, self._clock = False, 0, itertools.count()
        self._drift = Drift(targets)
        self._followed = weakref.WeakSet[Backward]()
        self._arrived: list[tuple[int, Site, int, Call, Backward]] = []
        self.kept = Kept()

    def _listener(self, target: Target | None, handle: Any, *first: Any) -> Listener:
        self._listeners.append((target, Listener(functools.partial(handle, *first))))
        return self._listeners[-1][1]

    def start(self, stack: ExitStack) -> None:
        if self._is_on:
            raise RuntimeError("this watch is running already")
        stack.callback(self._stop)
        for each in self._targets.found:
            listener = self._listener(each, self._take_call, each, self.wants_gradients)
            if each.module is not None:
                taps.tap_module(stack, each.module, listener)
            elif overloads_of(each.kernel):
                below = self._listener(each, self._take_call, each, False)
                taps.tap_operator(stack, each.kernel, listener, below)
            else:
                name = each.path.rpartition(".")[2]
                taps.tap_function(stack, each.kernel, each.owner, name, listener)
        if (model := self._targets.modules.get("")) is not None:
            taps.tap_module(stack, model, self._listener(None, self._take_step))
        self._is_on = True

    def _stop(self) -> None:
        self._is_on = False
        for each in list(self._followed):
            each.remove_hooks()

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        """The calls that are made meanwhile are not the model's."""
        earlier, self._thread.is_judging = self._thread.is_judging, True
        try:
            with self._turn:
                yield
        finally:
            self._thread.is_judging = earlier

    def _take_step(self, call: taps.Callee, args: Args, kwargs: Kwargs) -> Any:
        if not self._is_on or self._thread.is_judging:
            return call(*args, **kwargs)
        self.judge_gradients()
        self._steps += 1
        if self._steps > 1:
            return call(*args, **kwargs)
        with self.judging():
            self._drift.begin(args, kwargs)
        try:
            returned = call(*args, **kwargs)
            self._drift.measure("", returned)
        finally:
            self._drift.end()
        return returned

    def _place(self) -> tuple[str, Hashable]:
        """Of a function's call: the path of the module that makes it, and where in its code."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
            if names[:1] == ("self",) and id(owner := frame.f_locals.get("self")) in self._paths:
                return self._paths[id(owner)], (frame.f_code, frame.f_lasti)
            frame = frame.f_back
        return "", None

    def _site_of(self, target: Target, path: str) -> Site:
        if (target, path) not in self._sites:
            name = path or "the model"
            if target.module is None:
                name = f"{path}:{target.path}".removeprefix(":")
            self._sites[target, path] = Site(name, target, Sampler(self._every))
        return self._sites[target, path]

    def _take_call(
        self, target: Target, follows: bool, call: taps.Callee, args: Args, kwargs: Kwargs
    ) -> Any:
        thread = self._thread
        if not self._is_on or thread.is_judging or target in thread.entered:
            return call(*args, **kwargs)
        self.judge_gradients()
        thread.entered.add(target)
        try:
            with self._turn:
                path, place = (target.path, None) if target.module is not None else self._place()
                site = self._site_of(target, path)
                if target.twin:
                    self._drift.compare_arguments(path, args, kwargs)
                returned = self._run(site, place, follows, call, args, kwargs)
                if target.twin and (drift := self._drift.measure(path, returned)) is not None:
                    site.drift = drift
                return returned
        finally:
            thread.entered.remove(target)

    def _run(
        self,
        site: Site,
        place: Hashable,
        follows: bool,
        run: taps.Callee,
        args: Args,
        kwargs: Kwargs,
    ) -> Any:
        call, backward, target = None, None, site.target
        step = self._steps or site.sampler.calls + 1
        with self._blaming(site, step), torch.utils._python_dispatch._disable_current_modes():
            has_grad = follows and torch.is_grad_enabled()
            manner = place, has_grad, getattr(target.module, "training", None)
            kind = site.sampler.class_if_due(args, kwargs, manner)
            if kind is not None and site.outcome != "fail":
                call = Call(target, args, kwargs, self._options)
                backward = Backward(call.live_tensors()) if has_grad else None
        try:
            with call.hooks.observed() if call else contextlib.nullcontext():
                returned = run(*args, **kwargs)
        except Exception as error:
            # A checkpoint ends its second run so.
            if not type(error).__name__.startswith("_"):
                site.passed_over[f"it raised {type(error).__name__}"] += 1
            raise
        if call is not None:
            with self._blaming(site, step):
                self._end(site, step, kind, call, returned, backward)
        return returned

    @contextlib.contextmanager
    def _blaming(self, site: Site, step: int) -> Iterator[None]:
        """What keeps a call from being judged must not stop the model."""
        try:
            with self.judging():
                yield
        except BdbQuit:
            raise
        except Exception as error:
            entry = entry_saying("error", f"the call could not be judged: {in_a_line(error)}")
            site.note(entry, step, next(self._clock))

    def _end(
        self,
        site: Site,
        step: int,
        kind: Hashable,
        call: Call,
        returned: Any,
        backward: Backward | None,
    ) -> None:
        inputs = call.live_tensors() if backward else {}
        results = call.end(returned)
        if any(each.outcome == "fail" for each in self._sites.values()) and _has_nan(call):
            site.passed_over["a failure before it had left NaN or Inf in its inputs"] += 1
            return
        plan = call.judged(tells_smallest_seen=not site.judged)
        site.judged += 1
        self._explain(site, plan.entries[0])
        site.note(plan.entries[0], step, next(self._clock))
        if site.outcome != "fail" and backward and backward.labels:
            with aside():
                call.keep_results([each["name"] for each in plan.entries[0]["outputs"]])
            own = weakref.ref(backward)
            backward.on_arrival = functools.partial(self._arrive, site, step, call, own)
            self._followed.add(backward)
            with torch.utils._python_dispatch._disable_current_modes():
                backward.follow(results, inputs)
        else:
            call.forget_results()
        with aside():
            self.kept.take(site, step, kind, call, plan)

    def _explain(self, site: Site, entry: Entry) -> None:
        """Where the fault may be that the reference does not fit the call."""
        target = site.target
        if entry["outcome"] != "pass" and (other := self._drift.other_arguments.get(target.path)):
            entry["outcome"] = "error"
            entry["reason"] = (
                f"the two models call it differently ({other}), so its namesake is no reference; "
                f"load both alike, or give a reference of your own. As it is, {entry['reason']}"
            )
        elif target.module is not None and not target.twin and "TypeError" in entry["reason"]:
            entry["remark"] = "a module's reference gets the module, and then the call's arguments"

    def _arrive(self, site: Site, step: int, call: Call, backward: weakref.ref[Backward]) -> None:
        own = backward()
        assert own is not None
        self._arrived.append((next(self._clock), site, step, call, own))

    def judge_gradients(self) -> None:
        """Of the backward passes that have ended."""
        while self._arrived and torch._C._current_graph_task_id() == -1:
            time, site, step, call, backward = self._arrived.pop(0)
            backward.remove_hooks()
            for each in backward.passes.values():
                if site.outcome != "fail":
                    with self._blaming(site, step):
                        self._judge_backward(site, step, time, call, backward, each)
            call.forget_results()

    def _judge_backward(
        self, site: Site, step: int, time: int, call: Call, backward: Backward, of: Pass
    ) -> None:
        if of.has_leak:
            site.passed_over["a gradient came in otherwise than through a result"] += 1
            return
        with aside():
            call.incoming, call.gradients = backward.incoming(of), backward.gradients(of)
            call.pair.kernel.remarks.without_gradient = backward.missing(of)
            if not all(as_doubles(each).isfinite().all() for each in call.incoming.values()):
                site.passed_over["its incoming gradient was not finite"] += 1
                return
        unseen = list(map(gradient_label, sorted(of.unseen)))
        plan = call.judged(tells_smallest_seen=False, unjudged=unseen)
        if plan.entries[0]["reason"] != NO_GRADIENT or call.incoming:
            site.backward_passes += 1
            site.unchecked |= dict.fromkeys(unseen)
            site.note(plan.entries[0], step, time)
            self.kept.take_failure(site, step, call, plan)

    def was_traced(self, target: Target) -> bool:
        return any(each.was_traced for own, each in self._listeners if own in (target, None))

    def all_sites(self) -> list[Site]:
        """In running order, and then those that never ran."""
        called = {target for target, _ in self._sites}
        return [*self._sites.values()] + [
            Site(each.path or "the model", each, Sampler(None))
            for each in self._targets.found
            if each not in called
        ]

    def notes(self) -> list[str]:
        called = {target for target, _ in self._sites}
        traced = {own.key for own, each in self._listeners if own in called and each.was_traced}
        notes = [f"not watched: the compiled, traced or captured calls of {key}" for key in traced]
        if outer := [each or "the model" for each in self._targets.outer]:
            notes.append(f"not watched, as they hold watched modules: {some_of(outer)}")
        notes += {
            f"{each.key} is its own reference, so only its rounding was judged"
            for each in self._targets.found
            if each.kernel == each.reference
        }
        return sorted(notes) + self._drift.notes
