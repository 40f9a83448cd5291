"""The golden for one set of choices, with the ensembles that have run about it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from opgate.core.tensors import name_of
from opgate.ensemble.binding import Allowance, Comparator, Judgement, is_discrete
from opgate.ensemble.jumps import Choices
from opgate.ensemble.operations import Kind
from opgate.ensemble.roundings import Rounding
from opgate.ensemble.run import Reference, Run
from opgate.ensemble.step import NARROW

# In sigmas: how far from a boundary a value may be and still fall on its other side. Two keys of
# an order both move, so each gets less.
BOUNDARY, TIE = 5.0, 3.5
FLIP_RUNS = 8
LARGE = 2**18  # elements
# After a failure, other levels and the reference's own results are judged by the same runs.
KEPT_BYTES = 2**22

Results = dict[str, torch.Tensor]  # the kernel's, on the CPU
# Of outputs that are parts of larger ones: the shape of the whole, and the part's first index.
Places = dict[str, tuple[Sequence[int], Sequence[int]]]


@dataclass(frozen=True)
class Level:
    name: str
    allowed: Rounding
    # What may cost only a few last places, unless the caller has declared it.
    extra: Rounding | None = None

    @property
    def rounds(self) -> bool:
        """To fewer bits than float32 has."""
        return bool(self.allowed) or self.extra is not None


class Golden:
    def __init__(
        self,
        reference: Reference,
        run: Run,
        choices: Choices,
        dtypes: dict[str, torch.dtype],
        seed: int,
        places: Places,
    ) -> None:
        """`dtypes` are those in which the kernel gives the outputs."""
        self.reference = reference
        self.run = run
        self.choices = choices
        self.outputs = {label: Comparator(run.outputs[label], dtypes[label]) for label in dtypes}
        self._places = places
        for label, place in places.items():
            self.outputs[label].place_in(*place)
        self.dtypes = dtypes
        self.elements = sum(each.golden.numel() for each in self.outputs.values())
        self.is_large = self.elements >= LARGE
        self.is_narrow = all(each in NARROW for each in dtypes.values())
        self._seed = seed
        self._runs = Counter[Rounding]()
        self._flips = -1
        # A site's value may be as rough as an output of the narrow dtype. But a choice is held to
        # the precision that all inexact outputs show.
        narrow = reference.precision.narrow or torch.float64
        widths = [each.to_real().itemsize for each in dtypes.values() if not is_discrete(each)]
        shown = torch.float64 if widths and min(widths) > 2 else narrow
        self._sites = {
            number: Comparator(site.value, narrow if site.kind is Kind.STAIRCASE else shown)
            for number, site in run.sites.items()
            if not site.is_exact
        }

    def following(self, choices: Choices) -> "Golden":
        return Golden(
            self.reference,
            self.reference.golden(choices),
            choices,
            self.dtypes,
            self._seed,
            self._places,
        )

    def noisy(self, rounding: Rounding, index: int) -> Run:
        seed = (self._seed * 2**5 + rounding) * 2**10 + index
        key, kept = (self.reference.precision, seed), self.run.noisy
        if key in kept:
            return kept[key]
        run = self.reference.noisy(self.run, self.choices, rounding, seed)
        # Flips depend on the tolerances too.
        if rounding is not Rounding.FLIPS and (len(kept) + 1) * run.nbytes() <= KEPT_BYTES:
            kept[key] = run
        return run

    def _add(self, ensemble: int, run: Run, is_allowed: bool) -> None:
        """A run in which Python took another branch may have other shapes."""
        for label, comparator in self.outputs.items():
            values = run.outputs.get(label, self.run.outputs[label])
            if values.shape == comparator.shape:
                comparator.add_run(ensemble, values, is_allowed)
        for number, site in run.sites.items() if ensemble < Rounding.FLIPS else ():
            if number in self._sites and site.value.shape == self._sites[number].shape:
                self._sites[number].add_run(ensemble, site.value, is_allowed=False)

    def run_ensembles(self, level: Level, runs: int) -> None:
        """Brings each that the level needs up to so many runs."""
        counts = {Rounding.NONE: 1 if runs <= 4 else 2} | {
            each: runs for each in (level.extra, level.allowed) if each is not None
        }
        for rounding, count in counts.items():
            is_allowed = rounding in level.allowed or self.reference.precision.is_declared
            for index in range(self._runs[rounding], count):
                self._add(rounding, self.noisy(rounding, index), is_allowed)
                self._runs[rounding] += 1

    def measure_tolerances(self, level: Level) -> None:
        allowance = self.allowance(level)
        tolerances = {
            number: comparator.scales(allowance)
            * (TIE if self.run.sites[number].kind is Kind.ORDER else BOUNDARY)
            for number, comparator in self._sites.items()
        }
        self.choices = replace(self.choices, tolerances=tolerances)

    def run_flips(self) -> None:
        """For the present tolerances, in place of any earlier such runs."""
        if any(
            site.kind is Kind.STAIRCASE or number in self.choices.free
            for number, site in self.run.sites.items()
        ):
            self._flips = max(self._flips + 1, Rounding.FLIPS)
            for index in range(FLIP_RUNS):
                # An index that has flipped may lie beyond its axis.
                with suppress(IndexError):
                    self._add(self._flips, self.noisy(Rounding.FLIPS, index), is_allowed=True)

    def allow_errors_of(self, outputs: dict[str, torch.Tensor]) -> None:
        """They take the place of the flips, of whose variance a third counts."""
        self._flips = max(self._flips + 1, int(Rounding.FLIPS))
        for label, comparator in self.outputs.items():
            if not comparator.is_discrete:
                golden = self.run.outputs[label].cpu()
                comparator.add_run(self._flips, golden + 2 * (outputs[label] - golden), False)

    @property
    def counts_flips(self) -> bool:
        """Whether some jumps count as noise."""
        return bool(self.choices.free) or any(
            site.kind is Kind.STAIRCASE and not site.is_kink for site in self.run.sites.values()
        )

    def allowance(self, level: Level) -> Allowance:
        precision = self.reference.precision
        is_narrow = precision.narrow is not None and level.rounds
        return Allowance(
            base=int(Rounding.NONE),
            allowed=int(level.allowed),
            extra=-1 if level.extra is None else int(level.extra),
            flips=int(self._flips),
            is_capped=not precision.is_declared,
            narrow=name_of(precision.narrow) if precision.narrow and is_narrow else None,
        )

    def judge(
        self, results: dict[str, torch.Tensor], level: Level, explains: bool = False
    ) -> dict[str, Judgement]:
        allowance = self.allowance(level)
        return {
            label: comparator.judge(results[label], allowance, explains)
            for label, comparator in self.outputs.items()
        }
