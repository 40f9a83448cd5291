"""Finds the choices that a kernel made at ties and thresholds, from its results.

Nothing here can pass a wrong kernel. A choice is followed only if it is legal, and the results are
then judged against one whole run of the reference that made all those choices.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch

from opgate.core.storages import differ
from opgate.core.tensors import FLOAT4_PAIR, as_doubles, is_inexact
from opgate.ensemble.binding import grid_of
from opgate.ensemble.golden import Golden, Level
from opgate.ensemble.jumps import Choices, Site, is_ambiguous, legal_rows
from opgate.ensemble.operations import Kind
from opgate.ensemble.run import Reference, Run

MOST_ROUNDS, IDLE_ROUNDS = 24, 4
# Where choices cannot be told apart by their effects, so many are tried one by one.
MOST_SINGLE_TRIALS = 48
# An error of so many sigmas is no rounding.
GROSS = 6.0

Proposal = dict[int, torch.Tensor]  # another choice for each of some sites


@dataclass(frozen=True)
class Units:
    """The parts of a proposal that can be taken alone: rows of orders, elements of comparisons."""

    proposal: Proposal
    # For each site, the flat places that differ from the present choice.
    places: dict[int, torch.Tensor]

    def __len__(self) -> int:
        return sum(map(len, self.places.values()))

    def only(self, sites: dict[int, Site], taken: torch.Tensor) -> Proposal:
        wanted = {}
        parts = torch.split(taken, [len(each) for each in self.places.values()])
        for (number, places), part in zip(self.places.items(), parts, strict=True):
            choice = sites[number].choice.contiguous().clone()
            _by_unit(sites[number], choice)[places[part]] = _by_unit(
                sites[number], self.proposal[number]
            )[places[part]]
            wanted[number] = choice
        return wanted


def _by_unit(site: Site, choice: torch.Tensor) -> torch.Tensor:
    return choice if site.kind is Kind.ORDER else choice.reshape(-1, 1)


def _ranked(site: Site, tolerance: torch.Tensor, urge: torch.Tensor) -> torch.Tensor:
    """The order's choice if each key moves forward by `urge`, from -1 to 1, of its tolerance."""
    assert site.ranks is not None
    count, first = site.choice.shape[1], site.ranks.first
    # Exact ties go by the urge too, and else stay as they are.
    places = torch.full_like(urge, count).scatter_(
        1, site.choice, torch.arange(count, dtype=urge.dtype).expand_as(site.choice)
    )
    order = places.argsort(dim=1, stable=True)
    for keys in (-urge, site.value - tolerance * urge * (1 - 2.0**-20)):
        order = order.gather(1, keys.gather(1, order).argsort(dim=1, stable=True))
    return order[:, first : first + count]


class Search:
    def __init__(self, golden: Golden, level: Level, results: dict[str, torch.Tensor]) -> None:
        self.choices = golden.choices
        self._reference = golden.reference
        self._results = {label: each.cpu() for label, each in results.items()}
        self._run = golden.run
        self._generator = torch.Generator().manual_seed(0)
        self._shown_sites: set[int] = set()
        # Whether some elements have been found to depend on several choices.
        self._mixes = False
        self._single_trials = MOST_SINGLE_TRIALS
        self._scales = {}
        for label, comparator in golden.outputs.items():
            if not comparator.is_discrete:
                store = grid_of(comparator.dtype.to_real()).roundoff
                sizes = comparator.golden.abs().nan_to_num(0, 0, 0)
                scales = comparator.scales(golden.allowance(level)) + store * sizes
                # Another choice may fill an element that this one leaves at zero.
                self._scales[label] = scales + scales.nanmedian() + store * sizes.mean() / 16
        self._losses = self._losses_of(self._run)

    def _values(self, run: Run, label: str) -> torch.Tensor:
        return as_doubles(run.outputs.get(label, self._run.outputs[label]).cpu())

    def _losses_of(self, run: Run) -> torch.Tensor:
        """For each element of the results. Of unequal shapes, the common beginning is compared."""
        parts: list[torch.Tensor] = []
        for label, result in self._results.items():
            actual, values = as_doubles(result), self._values(run, label)
            scales = self._scales.get(label, torch.tensor(2.0**-20)).double()
            if scales.shape != actual.shape or values.shape != actual.shape:
                scales = scales.max() if scales.numel() else actual.abs().max() / 128
            losses = torch.full([actual.numel()], 30.0, dtype=torch.float64)
            common = min(actual.numel(), values.numel())
            a, b = actual.flatten()[:common], values.flatten()[:common]
            z = ((a - b) / scales.flatten()[: common if scales.dim() else 1]).nan_to_num(
                1e6, 1e6, 1e6
            )
            z = z.masked_fill((a == b) | (a.isnan() & b.isnan()), 0)
            losses[:common] = z.clamp(-1e6, 1e6).square().log1p()
            if values.shape != actual.shape:
                losses = torch.where((losses > GROSS).cummax(0).values, 30, losses)
            parts += losses, torch.tensor([float(abs(actual.numel() - values.numel()))])
        return torch.cat(parts)

    def _try(self, wanted: Proposal) -> tuple[Run, torch.Tensor]:
        run = self._reference.golden(self.choices.wanting(wanted))
        return run, self._losses_of(run)

    def _take(self, wanted: Proposal, is_binding: bool = False) -> bool:
        run, losses = self._try(wanted)
        if not is_binding and losses.sum() >= self._losses.sum() - 1e-6:
            return False
        self.choices, self._run, self._losses = self.choices.wanting(wanted), run, losses
        return True

    def _is_open(self, number: int) -> bool:
        site = self._run.sites.get(number)
        return bool(site and site.kind is not Kind.STAIRCASE and number not in self.choices.free)

    def _open_sites(
        self, numbers: Iterable[int] | None = None
    ) -> Iterator[tuple[int, Site, torch.Tensor]]:
        for number in filter(self._is_open, list(self._run.sites) if numbers is None else numbers):
            site = self._run.sites[number]
            yield number, site, self.choices.tolerance(number, site.value)

    def _units(self, proposal: Proposal) -> Units:
        places = {}
        for number, site, tolerance in self._open_sites(proposal):
            other = proposal[number]
            differs = _by_unit(site, other != site.choice).any(1)
            if site.kind is Kind.ORDER:
                differs &= legal_rows(site, tolerance, other)
            else:
                differs &= is_ambiguous(site, tolerance).flatten()
            if differs.any():
                places[number] = differs.nonzero()[:, 0]
        return Units(proposal, places)

    def _pairs(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for label, result in self._results.items():
            golden = self._run.outputs[label].cpu()
            if golden.shape == result.shape and golden.numel() and not result.is_complex():
                is_packed = golden.dtype == FLOAT4_PAIR
                yield (
                    (golden.view(torch.uint8), result.view(torch.uint8))
                    if is_packed
                    else (golden, result)
                )

    def _shown(self, site: Site) -> torch.Tensor | None:
        """The kernel's choice, if the reference returns the site's own, or its first places."""
        for golden, result in self._pairs():
            if site.ranks is None:
                if torch.equal(golden.flatten().double(), site.choice.flatten().double()):
                    return (result != 0).reshape(site.choice.shape)
                continue
            if is_inexact(golden):
                continue
            rows, most = site.choice.shape
            for count in {golden.numel() // rows, golden.shape[-1] if golden.dim() else 1, most}:
                if not 0 < count <= most or golden.numel() % (rows * count):
                    continue
                own = site.ranks.from_rows(site.choice[:, :count])
                matches = (golden.reshape(-1, own.numel()) == own.flatten()).all(1).nonzero()
                if len(matches):
                    block = result.reshape(-1, own.numel())[matches[0, 0]].long()
                    shown = site.ranks.rows_of(block.reshape(own.shape))
                    return shown if count == most else _completed(site, shown)
        return None

    def _follow_what_is_shown(self) -> None:
        for number in list(self._run.sites):
            site = self._run.sites.get(number)
            if site is None or not self._is_open(number) or (shown := self._shown(site)) is None:
                continue
            self._shown_sites.add(number)
            if units := self._units({number: shown}):
                taken = torch.ones(len(units), dtype=torch.bool)
                self._take(units.only(self._run.sites, taken), is_binding=True)

    def _hints(self, site: Site) -> Iterator[torch.Tensor]:
        """Urges from outputs that show which elements were kept, or which were named."""
        assert site.ranks is not None
        rows, length = site.value.shape
        for golden, result in self._pairs():
            a, g = result.double(), golden.double()
            if golden.numel() == site.value.numel():
                a, g = a.nan_to_num(0, 1e300, -1e300), g.nan_to_num(0, 1e300, -1e300)
                change = ((a.abs() - g.abs()) / (a.abs() + g.abs())).nan_to_num(0).round()
                shape = list(site.ranks.shape)
                shape[site.ranks.dim] = length
                urge = site.ranks.rows_of(change.reshape(shape))
                yield from (urge, -urge)
            if not is_inexact(golden) and golden.numel() % rows == 0:
                urge = torch.zeros_like(site.value)
                for sign, named in ((1.0, a), (-1.0, g)):
                    places = named.reshape(rows, -1).long().clamp(0, length - 1)
                    urge += torch.zeros_like(urge).scatter_(1, places, sign)
                yield urge

    def _suggested(self) -> Iterator[Proposal]:
        """By the results."""
        for number, site, _ in self._open_sites(list(self._run.sites)[:8]):
            for urge in list(self._hints(site)) if site.ranks else ():
                # An earlier proposal may have changed the site.
                for _, now, tolerance in self._open_sites({number} - self._shown_sites):
                    if urge.any() and urge.shape == now.value.shape:
                        yield {number: _ranked(now, tolerance, urge)}

    def _usual(self) -> Iterator[Proposal]:
        """The two ways to break ties; also among keys that tie only once a kernel rounds them."""
        for reach, sign in itertools.product((0, 1), (1, -1)):
            yield {
                number: _ranked(
                    site,
                    tolerance * reach,
                    torch.linspace(sign, -sign, site.value.shape[1]).double().expand_as(tolerance),
                )
                for number, site, tolerance in self._open_sites()
                if site.ranks and number not in self._shown_sites
            }

    def _drawn(self, is_first: bool) -> Proposal:
        proposal = {}
        for number, site, tolerance in self._open_sites():
            if number in self._shown_sites:
                continue
            draws = torch.rand(site.value.shape, generator=self._generator, dtype=torch.float64)
            if site.ranks is None:
                proposal[number] = site.choice ^ (draws < (1 if is_first else 0.5))
            elif is_first and site.choice.shape[1] < site.value.shape[1]:
                # The runner-up in place of the last that was taken.
                urge = torch.ones_like(draws).scatter_(1, site.choice[:, -1:], -1.0)
                proposal[number] = _ranked(site, tolerance, urge)
            else:
                proposal[number] = _ranked(site, tolerance, (2 * draws - 1).mul(2).clamp(-1, 1))
        return proposal

    def _take_the_good_part(self, units: Units) -> bool:
        """Finds which unit each element depends on, by one run for each bit of a unit's number."""
        sites, count = self._run.sites, len(units)
        everything = units.only(sites, torch.ones(count, dtype=torch.bool))
        all_losses = self._try(everything)[1]
        gains = self._losses - all_losses
        if gains.max() < 1:
            return False
        if gains.min() > -1e-6 or count == 1:
            return self._take(everything)
        changed = (gains.abs() > 1e-6).nonzero()[:, 0]
        owners = torch.zeros_like(changed)
        is_clear = torch.ones_like(changed, dtype=torch.bool)
        for bit in range((count - 1).bit_length()):
            losses = self._try(units.only(sites, (torch.arange(count) >> bit) % 2 == 1))[1][changed]
            is_set = (losses - all_losses[changed]).abs() < 1e-7
            is_clear &= is_set | ((losses - self._losses[changed]).abs() < 1e-7)
            owners += is_set.long() << bit
        is_clear &= owners < count
        self._mixes |= 4 * int(is_clear.sum()) < 3 * len(changed)
        totals = torch.zeros(count, dtype=torch.float64)
        totals.index_add_(0, owners[is_clear], gains[changed][is_clear])
        return bool((totals > 0.5).any()) and self._take(units.only(sites, totals > 0.5))

    def _take_singly(self, units: Units) -> bool:
        has_gained = False
        for index in range(min(len(units), self._single_trials)):
            self._single_trials -= 1
            sites = self._run.sites
            if any(
                number not in sites or sites[number].choice.shape != each.shape
                for number, each in units.proposal.items()
            ):
                break
            has_gained |= self._take(units.only(sites, torch.arange(len(units)) == index))
        return has_gained

    def _is_explained(self) -> bool:
        return bool(self._losses.max() < torch.tensor(GROSS**2).log1p())

    def _take_what_helps(self, proposals: Iterable[Proposal]) -> None:
        for proposal in proposals:
            if not self._is_explained() and (units := self._units(proposal)):
                self._take_the_good_part(units)

    def _flipped(self) -> Proposal:
        return {number: ~site.choice for number, site, _ in self._open_sites() if not site.ranks}

    def _flip_and_reorder(self) -> None:
        """Where a threshold falls between two keys that tie, neither change helps alone."""
        before, units = (self.choices, self._run, self._losses), self._units(self._flipped())
        if units and any(site.ranks for _, site, _ in self._open_sites()):
            everything = units.only(self._run.sites, torch.ones(len(units), dtype=torch.bool))
            self._take(everything, is_binding=True)
            self._take_what_helps(self._suggested())
            self._take_what_helps([self._flipped()])
            if self._losses.sum() >= before[2].sum() - 1e-6:
                self.choices, self._run, self._losses = before

    def find(self) -> Choices:
        self._follow_what_is_shown()
        self._take_what_helps(self._suggested())
        # Where the noise is wide, a wrong choice has no gross error, and still fails.
        for units in filter(None, map(self._units, self._usual())):
            self._take_the_good_part(units)
        idle = 0
        for count in range(MOST_ROUNDS):
            if idle == IDLE_ROUNDS or (count > 0 and self._is_explained()):
                break
            units = self._units(self._drawn(is_first=count == 0))
            has_gained = bool(units) and self._take_the_good_part(units)
            has_other_shape = any(
                self._run.outputs[label].shape != each.shape
                for label, each in self._results.items()
            )
            if units and not has_gained and (self._mixes or has_other_shape):
                has_gained = self._take_singly(units)
            idle = 0 if has_gained else idle + 1
        if not (self._mixes or self._is_explained()):
            self._flip_and_reorder()
        if self._mixes and not self._is_explained():
            mixed = {
                number
                for number, site, _ in self._open_sites()
                if site.kind is Kind.COMPARISON and number not in self._shown_sites
            }
            return replace(self.choices, free=self.choices.free | mixed)
        return self.choices


def outputs_moved_by_ties(reference: Reference, run: Run) -> set[str]:
    """Those that change when exact ties break in other ways."""
    generator, moved = torch.Generator().manual_seed(0), set[str]()
    for _ in range(4):
        wanted = {
            number: _ranked(site, 0 * urge, urge)
            for number, site in run.sites.items()
            if site.ranks
            for urge in [torch.rand(site.value.shape, generator=generator, dtype=torch.float64)]
        }
        other = reference.golden(Choices().wanting(wanted)).outputs
        moved |= {label for label, each in run.outputs.items() if differ(other[label], each)}
    return moved


def _completed(site: Site, beginning: torch.Tensor) -> torch.Tensor:
    """The site's choice with another beginning."""
    is_named = torch.zeros_like(site.value, dtype=torch.bool)
    is_named.scatter_(1, beginning.clamp(0, site.value.shape[1] - 1), True)
    rest = site.choice.gather(1, is_named.gather(1, site.choice).argsort(dim=1, stable=True))
    return torch.cat([beginning, rest], 1)[:, : site.choice.shape[1]]
