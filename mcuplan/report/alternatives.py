"""What other options would give."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mcuplan.errors import DoesNotFitError, Error, ModelWarning
from mcuplan.estimates import estimate_cycles, has_timing_model
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Model
from mcuplan.ir.program import KernelCall
from mcuplan.memory.planners import PLANNERS, solve
from mcuplan.memory.problem import Problem, Solution
from mcuplan.options import Effort, Options
from mcuplan.passes.edges import helpful_edge_options
from mcuplan.planning import make_plan
from mcuplan.planning.shortages import ShortageError, written_time
from mcuplan.plans import Plan
from mcuplan.report.fit import Report, flash_of, limits_of, standing

_STEPS_OF_RAM = 3
"""The chart has so many more plans between the smallest one and the default, and one with more RAM than that."""
_AMPLE_FLASH = "1024M"


class Trade(NamedTuple):
    flags: str
    """They take the place of the user's --optimize and limits. Other options stay."""
    plan: Plan
    figures: Report


class Trades:
    """Plans the model with other options. Those that do not work are left out."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._options = model, options
        self._free = replace(options, optimize="speed", ram_limit=None, flash_limit=None, time_limit=None)
        self._goals = {name: getattr(options, name) for name in ("optimize", "ram_limit", "flash_limit", "time_limit")}
        self._tried: dict[str, Trade | None] = {}

    @property
    def found(self) -> Sequence[Trade]:
        return [trade for trade in self._tried.values() if trade]

    def add_chosen(self, plan: Plan) -> Trade:
        flags = self._flags(self._options)
        trade = self._tried[flags] = self._trade(flags, plan)
        return trade

    def add_refused(self) -> None:
        self._tried[self._flags(self._options)] = None

    def try_extremes(self) -> None:
        for optimize in "speed", "ram", "size":
            self._try(optimize=optimize)
        self._try(optimize="ram", stream_input=True)
        self._try_spending()
        if edges := self._edges():
            self._try(**self._goals, **edges) or self._try(**edges)

    def try_to_fit(self, refusal: DoesNotFitError) -> None:
        """Within the limits, but with a streamed input. Failing that, within one limit and near the other."""
        if isinstance(refusal, ShortageError) and refusal.resource == "time":
            self._try(**self._goals | {"time_limit": written_time(refusal.needed, self._options)})
        if self._options.ram_limit is None:
            return
        streamed = {**self._goals, "stream_input": True}
        if not (self._try(**streamed) or self._try(**streamed, **self._edges())) and self._options.flash_limit:
            self._try(optimize="size", ram_limit=self._options.ram_limit)
            self._try(optimize="ram", flash_limit=self._options.flash_limit)

    def try_between(self) -> None:
        least, default = self._try(optimize="ram"), self._try()
        if least and default and least.plan.ram_bytes < default.plan.ram_bytes:
            growth = (default.plan.ram_bytes / max(1, least.plan.ram_bytes)) ** (1 / (_STEPS_OF_RAM + 1))
            limits = [least.plan.ram_bytes * growth**step for step in range(1, _STEPS_OF_RAM + 1)]
            for limit in *limits, 2 * default.plan.ram_bytes:
                self._try(ram_limit=f"{round(limit / 1024)}K" if limit > 10 * 1024 else round(limit))

    def _try_spending(self) -> None:
        """The plan that buys speed with flash, if there is one, under the least limits that leave room for it."""
        if not (default := self._try()):
            return
        ample = replace(self._free, flash_limit=_AMPLE_FLASH, ram_limit=2 * default.plan.ram_bytes)
        plan = plan_quietly(self._model, ample)
        if plan and any(isinstance(layer, KernelCall) and layer.is_expanded for layer in plan.layers):
            self._try(flash_limit=_in_kibibytes(flash_of(plan).at_most), ram_limit=_in_kibibytes(plan.ram_bytes))

    def _edges(self) -> Mapping[str, Any]:
        return helpful_edge_options(self.found[0].plan.graph) if self.found else {}

    def _try(self, **changes: Any) -> Trade | None:
        options = replace(self._free, **changes)
        if (flags := self._flags(options)) not in self._tried:
            plan = plan_quietly(self._model, options)
            self._tried[flags] = self._trade(flags, plan) if plan else None
        return self._tried[flags]

    def _flags(self, options: Options) -> str:
        changed = [flag.replace("=", " ", 1) for flag in options.flags() if flag not in self._free.flags()]
        return " ".join(changed) or "--optimize speed"

    def _trade(self, flags: str, plan: Plan) -> Trade:
        cycles = estimate_cycles(plan, plan.options) if has_timing_model(plan.options) else None
        found = standing(plan, cycles, limits_of(plan, self._options))
        return Trade(flags, plan, found | {"changes_interface": replace(plan.options, **self._goals) != self._options})


def _in_kibibytes(size: int) -> str:
    return f"{ceil_div(size, 1024)}K"


def plan_quietly(model: Model, options: Options) -> Plan | None:
    """Warnings are only for the plan that the user asked for."""
    with contextlib.suppress(Error), warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        return make_plan(model, options)
    return None


def bytes_by_planner(problem: Problem, effort: Effort, known: Solution) -> dict[str, int | None]:
    """None for a planner whose plan does not fit the pools, or for which the problem is too large."""
    sizes: dict[str, int | None] = dict.fromkeys(PLANNERS)
    for planner in PLANNERS:
        with contextlib.suppress(Error):
            sizes[planner] = sum(
                (known if planner == known.planner else solve(problem, planner, effort)).sizes.values()
            )
    return sizes
