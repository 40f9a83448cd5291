"""The steps of a reference at which a small error makes a large difference.

A site is one such step in a run. An order (top-k, sort, argmax) or a comparison makes a choice. The
runs of an ensemble repeat the golden's choices, so that they differ from it by rounding alone. A
staircase (a quantiser) has too many boundaries for that, and its flips count as noise.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from opgate.ensemble.operations import KINKS, Kind
from opgate.ensemble.step import Step


@dataclass(frozen=True)
class Ranks:
    """Which places of the order an operator returns, and in what form."""

    first: int
    is_sorted: bool
    is_stable: bool
    # Of its indices, with the ordered axis kept.
    shape: torch.Size
    dim: int

    def rows_of(self, tensor: torch.Tensor) -> torch.Tensor:
        moved = tensor.movedim(self.dim, -1)
        return moved.reshape(-1, moved.shape[-1])

    def from_rows(self, rows: torch.Tensor) -> torch.Tensor:
        others = [size for dim, size in enumerate(self.shape) if dim != self.dim]
        return rows.reshape(*others, -1).movedim(-1, self.dim)


@dataclass(frozen=True)
class Site:
    """Its tensors are on the CPU."""

    kind: Kind
    # What the step looks at. Of an order, rows of keys, the least of which comes first. Of a
    # comparison, the difference of the two sides.
    value: torch.Tensor
    # Of an order, rows of indices.
    choice: torch.Tensor
    is_exact: bool = False
    ranks: Ranks | None = None
    is_kink: bool = False  # a staircase that only bends


@dataclass(frozen=True)
class Choices:
    """Where a run leaves the way that its own values would take. All go by a site's number."""

    # How far each element of a site's value may be off in a correct kernel.
    tolerances: dict[int, torch.Tensor] = field(default_factory=dict)
    # Each is followed where it is within the tolerance.
    wanted: dict[int, torch.Tensor] = field(default_factory=dict)
    # Comparisons whose flips count as noise, since their effects mix.
    free: frozenset[int] = frozenset()
    # The results of staircases, as the kernel has returned them. NaN leaves an element open.
    fixed: dict[int, torch.Tensor] = field(default_factory=dict)

    def tolerance(self, number: int, value: torch.Tensor) -> torch.Tensor:
        """Zero for a site that an earlier choice has given another shape."""
        found = self.tolerances.get(number)
        return (
            found if found is not None and found.shape == value.shape else torch.zeros_like(value)
        )

    def wanting(self, wanted: dict[int, torch.Tensor]) -> "Choices":
        return replace(self, wanted=self.wanted | wanted)


def legal_rows(site: Site, tolerance: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """The rows whose indices some keys within the tolerance would give."""
    assert site.ranks is not None
    keys, first, length = site.value, site.ranks.first, site.value.shape[1]
    legal = ((indices >= 0) & (indices < length)).all(1)
    indices = indices.clamp(0, length - 1)
    low, high = keys - tolerance, keys + tolerance
    own_low, own_high = low.gather(1, indices), high.gather(1, indices)
    if first > 0:
        before, behind = (high < own_low).sum(1), (low > own_high).sum(1)
        return legal & (before <= first) & (behind < length - first)
    taken = torch.zeros_like(keys, dtype=torch.bool).scatter_(1, indices, True)
    legal &= taken.sum(1) == indices.shape[1]
    legal &= high.masked_fill(taken, torch.inf).amin(1) >= own_low.amax(1)
    if site.ranks.is_sorted:
        legal &= (own_low.cummax(1).values <= own_high).all(1)
    if site.ranks.is_stable:
        tied = (own_low[:, 1:] == own_high[:, :-1]) & (own_high[:, 1:] == own_low[:, :-1])
        legal &= ~(tied & (indices.diff() < 0)).any(1)
    return legal


def is_ambiguous(site: Site, tolerance: torch.Tensor) -> torch.Tensor:
    """Of a comparison."""
    return (site.value.abs() <= tolerance) & (tolerance > 0)


def _keys(values: torch.Tensor, is_descending: bool) -> torch.Tensor:
    if not values.is_floating_point():
        # Wide integers differ in digits that a double lacks.
        values = torch.unique(values, return_inverse=True)[1]
    largest = torch.finfo(torch.float64).max
    keys = values.double().nan_to_num(largest, largest / 2, -largest / 2)
    return -keys if is_descending else keys


def _staircase_operand(step: Step) -> str:
    return "self" if "self" in step.operands else next(iter(step.operands))


class Jumps:
    """The sites of one run.

    With `golden`, the run repeats that one's choices. With `flips`, it draws from that generator
    which side each value near a boundary takes; `sign` turns all those draws over.
    """

    def __init__(
        self,
        choices: Choices,
        golden: dict[int, Site] | None = None,
        flips: torch.Generator | None = None,
        sign: int = 1,
    ) -> None:
        self.sites: dict[int, Site] = {}
        self.count = 0
        self._choices = choices
        self._golden = golden
        self._flips = flips
        self._sign = sign
        self._is_suspended = False

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For steps that the golden's run has not taken."""
        before, self._is_suspended = self._is_suspended, True
        yield
        self._is_suspended = before

    def _next(self) -> int | None:
        """The number of the site, unless the golden has found that it does not matter."""
        if self._is_suspended:
            return None
        self.count += 1
        return self.count - 1 if self._golden is None or self.count - 1 in self._golden else None

    def _signs(self, like: torch.Tensor) -> torch.Tensor:
        draws = torch.randint(2, like.shape, generator=self._flips, device="cpu")
        return (2 * draws - 1) * self._sign

    def _settled(self, number: int, site: Site, is_legal: Callable[..., torch.Tensor]) -> Site:
        """The site with the choice that this run takes."""
        if self._golden is not None:
            pinned = self._golden[number]
            fits = pinned.choice.shape == site.choice.shape and pinned.kind is site.kind
            site = replace(site, choice=pinned.choice) if fits else site
        elif (wanted := self._choices.wanted.get(number)) is not None:
            if wanted.shape == site.choice.shape and wanted.dtype == site.choice.dtype:
                legal = is_legal(self._choices.tolerance(number, site.value), wanted)
                site = replace(site, choice=torch.where(legal, wanted, site.choice))
        self.sites[number] = site
        return site

    def order(self, step: Step, call: Callable[[], Any]) -> Any:
        results = call()
        number, name = self._next(), step.operation.name
        arguments = step.operation.defaults | step.arguments
        values, dim = arguments["self"], arguments.get("dim")
        if number is None or values.numel() < 2 or arguments.get("k") == 0:
            return results
        if dim is None:
            values, dim = values.reshape(-1), 0
        dim %= values.dim()
        indices = results[1] if isinstance(results, tuple) else results
        shape = torch.Size([*values.shape[:dim], -1, *values.shape[dim + 1 :]])
        shape = indices.reshape(shape).shape
        first = {"kthvalue": arguments.get("k", 1) - 1, "median": (values.shape[dim] - 1) // 2}
        ranks = Ranks(
            first.get(name, 0),
            arguments.get("sorted", True),
            bool(arguments.get("stable")),
            shape,
            dim,
        )
        is_descending = "max" in name or arguments.get("largest") or arguments.get("descending")
        own = Site(
            Kind.ORDER,
            _keys(ranks.rows_of(values).cpu(), bool(is_descending)),
            ranks.rows_of(indices.reshape(shape)).to("cpu", copy=True),
            all(each.is_exact for each in step.operands.values()),
            ranks,
        )
        site = self._settled(number, own, lambda *each: legal_rows(own, *each)[:, None])
        if site is not own:
            chosen = ranks.from_rows(site.choice).to(values.device)
            indices.copy_(chosen.reshape(indices.shape))
            if isinstance(results, tuple):
                results[0].copy_(values.gather(dim, chosen).reshape(indices.shape))
        return results

    def comparison(self, step: Step, call: Callable[[], Any]) -> Any:
        margin = operator.sub(step.arguments["self"], step.arguments["other"]).cpu()
        result, number = call(), self._next()
        if number is None:
            return result
        own = Site(Kind.COMPARISON, margin, result.to("cpu", torch.bool, copy=True))
        if number not in self._choices.free:
            site = self._settled(number, own, lambda tolerance, _: is_ambiguous(own, tolerance))
            return result.copy_(site.choice)
        self.sites[number] = own
        if self._flips is None:
            return result
        ambiguous = is_ambiguous(own, self._choices.tolerance(number, margin))
        return result.copy_(own.choice ^ (ambiguous & (self._signs(margin) > 0)))

    def staircase(self, step: Step, call: Callable[[], Any]) -> Any:
        number, name = self._next(), _staircase_operand(step)
        if number is None:
            return call()
        operand = step.arguments[name]
        value = operand.to("cpu", copy=True)
        if self._flips is not None:
            shift = self._signs(value) * self._choices.tolerance(number, value)
            if step.operation.name in KINKS and (result := call().cpu()).shape == value.shape:
                # Where it passes a value on, the ensemble has its noise.
                shift *= result != value
            step.arguments[name] = (value + shift).to(operand.device)
        result = call()
        fixed = self._choices.fixed.get(number)
        if fixed is not None and fixed.shape == result.shape:
            fixed = fixed.to(result.device)
            result.copy_(torch.where(fixed.isnan(), result.double(), fixed))
        self.sites[number] = Site(
            Kind.STAIRCASE, value, result.to("cpu", copy=True), is_kink=step.operation.name in KINKS
        )
        return result
