"""One real call of a kernel: copied before it runs, and judged by what it has left."""

import contextlib
import copy
import functools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch

from opgate.core.nests import with_own_containers
from opgate.core.storages import copies_of
from opgate.core.tensors import Tensors, as_tensor
from opgate.verifying.functions import NoGradient, incoming_label
from opgate.verifying.launcher import Launched, Order, changes_to
from opgate.verifying.options import Options
from opgate.verifying.pairs import Pair
from opgate.verifying.plans import Plan
from opgate.verifying.states import State
from opgate.verifying.surroundings import read_settings, restored_surroundings, write_settings
from opgate.verifying.surveys import Survey
from opgate.verifying.templates import MOST_DEPTH, Arguments, compacted
from opgate.watching.hooks import UsersHooks
from opgate.watching.targets import Target


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """The model's own modes neither see nor change what is done here."""
    with (
        torch.utils._python_dispatch._disable_current_modes(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield


def weights_of(state: State) -> Tensors:
    """With the gradients that they have gathered."""
    return {
        label: each.detach()
        for label, each in state.tensors.items()
        if isinstance(each, torch.nn.Parameter) or label.endswith(".grad")
    }


class Call:
    """It takes a launcher's place, and gives what the kernel did when the model called it."""

    def __init__(
        self, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
    ) -> None:
        self.settings = read_settings()
        self._given = with_own_containers((args, kwargs), MOST_DEPTH)
        with target.twin.following() if target.twin else contextlib.nullcontext():
            own_args, own_kwargs = self._given
            pair = self.pair = Pair(target.kernel, target.reference, own_args, own_kwargs, False)
            self._as_before = self._saved()
            states = [pair.kernel.state, pair.reference.state]
            self.hooks = UsersHooks(states, [*args, *kwargs.values()])
        pair.restorers.clear()
        pair.reference.has_grad = False
        self._surveys = [pair.kernel.surveys(args, kwargs)]
        with aside():
            self._copy_tensors()
        scratch = [name for name in options.scratch if self._has_argument(name)]
        self.options = replace(options, scratch=scratch, is_single=True)
        self.results: Tensors = {}
        self._after: Tensors = {}
        # Of a backward pass: what has come in, and what the kernel has made of it.
        self.incoming: Tensors | None = None
        self.gradients: Tensors = {}
        self.takes_gradients = False

    def _has_argument(self, name: str | int) -> bool:
        try:
            return bool(self.pair.labels_named([name], [*self.pair.arguments, *self._state()]))
        except ValueError:
            return False

    def _state(self) -> Tensors:
        return self.pair.kernel.state.tensors

    def _copy_tensors(self) -> None:
        pair = self.pair
        own = {
            label: each
            for label, each in pair.references_state.items()
            if pair.reference.state.tensors[label] is not self._state().get(label)
        }
        copies = copies_of(pair.arguments | pair.kernels_state)
        pair.arguments = {label: copies[label] for label in pair.arguments}
        pair.kernels_state = {label: copies[label] for label in pair.kernels_state}
        pair.references_state = {
            label: own[label] if label in own else copies[label] for label in pair.references_state
        }

    def _saved(self) -> list[Any]:
        """Functions that put the modules back as they are now, also those among the arguments."""
        pair = self.pair
        args, kwargs = pair.kernel.template.filled({})
        passed = Survey({"args": args, "kwargs": kwargs})
        states = pair.kernel.state, pair.reference.state
        freezers = [
            functools.partial(each.requires_grad_, each.requires_grad)
            for state in states
            for each in state.tensors.values()
            if isinstance(each, torch.nn.Parameter) and not each.is_inference()
        ]
        return [passed.restore, *(each.saved() for each in states), *freezers]

    def live_tensors(self) -> Tensors:
        """The model's own, as they are now. Only until the call has ended."""
        return Arguments(self.pair.names, *self._given).tensors | self._state()

    def end(self, returned: Any) -> dict[str, Any]:
        """Gives the call's results by their labels."""
        results, replacements = self.pair.kernel.outcome(returned, self._surveys.pop())
        live, self._given = self.live_tensors(), ((), {})
        labels = {id(each): label for label, each in live.items()}
        self.pair.kernel.remarks.returned_arguments = {
            label: labels[id(each)] for label, each in results.items() if id(each) in labels
        }
        with aside():
            self.results = {
                label: as_tensor(each).detach() for label, each in (results | replacements).items()
            }
            self._after = compacted(live)
        return results

    def keep_results(self, judged: Collection[str]) -> None:
        """For a later verdict, by when the model may have changed them."""
        written = {label: each for label, each in self._after.items() if label in judged}
        self.results, self._after = copies_of(self.results), copies_of(written)
        self.takes_gradients = True

    def forget_results(self) -> None:
        self.results, self._after, self.gradients = {}, {}, {}

    def without_weights(self) -> "Call":
        """A copy that takes the model's weights as they are when it is used."""
        made = copy.copy(self)
        made.forget_results()
        pair = made.pair = copy.copy(self.pair)
        pair.kernels_state = pair.kernels_state | weights_of(pair.kernel.state)
        pair.references_state = pair.references_state | weights_of(pair.reference.state)
        return made

    def own_tensors(self) -> list[torch.Tensor]:
        """Its copies, but for those of weights."""
        weights = weights_of(self.pair.kernel.state)
        tensors = self.pair.arguments | self.pair.kernels_state
        return [each for label, each in tensors.items() if label not in weights]

    @contextlib.contextmanager
    def as_before(self) -> Iterator[None]:
        """PyTorch's settings and the modules' attributes are as the call found them."""
        with restored_surroundings() as at_the_end:
            at_the_end += self._saved()
            write_settings(self.settings)
            for restore in self._as_before:
                restore()
            with aside(), self._own_graph(), self.hooks.muted():
                yield

    def _own_graph(self) -> contextlib.AbstractContextManager[Any]:
        """What a backward pass saves, a checkpoint around the model would take for its own."""
        if self.incoming is None:
            return contextlib.nullcontext()
        return torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, torch.Tensor.detach)

    def launch(self, order: Order) -> Launched:
        remarks = self.pair.kernel.remarks
        launched = Launched(self.results | self.gradients, remarks, is_recorded=True)
        launched.may_omit_results = True
        wanted = order.tensors.keys() - self.incoming.keys() if self.incoming is not None else ()
        for label in (each for each in self.results if incoming_label(each) in wanted):
            launched.failure = str(NoGradient.of(label))
        for label, now in self._after.items():
            if label in order.written:
                launched.results.setdefault(label, as_tensor(now))
            elif label not in (*order.scratch, *remarks.private):
                before = order.tensors[label]
                launched.findings += changes_to(label, launched.results.get(label, now), before)
        return launched

    def judged(self, **changes: Any) -> Plan:
        """With the gradients, once they have come."""
        pair = self.pair
        pair.kernel.backward = pair.reference.backward = self.incoming is not None
        options = replace(self.options, recording=self, incoming=self.incoming or {}, **changes)
        with self.as_before():
            plan = Plan(pair, options)
            plan.run()
        return plan

    @contextlib.contextmanager
    def again(self) -> Iterator[None]:
        """The modules are as the call found them, with their tensors' values too."""
        pair = self.pair
        with (
            self.as_before(),
            pair.kernel.state.holding(pair.kernels_state),
            pair.reference.state.holding(pair.references_state),
        ):
            yield
