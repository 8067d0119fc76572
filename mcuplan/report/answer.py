"""Answers "does it fit?" for `mcuplan plan`: the report of a plan, with what other options would give."""

from typing import NamedTuple

from mcuplan.errors import DoesNotFitError
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.planning import make_plan
from mcuplan.planning.shortages import ShortageError
from mcuplan.plans import Plan
from mcuplan.report.advice import advise, with_remedies
from mcuplan.report.alternatives import Trade, Trades
from mcuplan.report.data import describe
from mcuplan.report.fit import Report, limits_of, overshoot

_FRUGAL = ("--optimize ram", "--optimize ram --stream-input")


class Verdict(NamedTuple):
    plan: Plan
    report: Report
    refusal: DoesNotFitError | None
    """Set if the limits cannot be kept. The plan is then the one that comes closest."""


def answer(model: Model, options: Options, *, for_chart: bool) -> Verdict:
    trades, refusal = Trades(model, options), None
    try:
        shown: Trade | None = trades.add_chosen(make_plan(model, options))
    except DoesNotFitError as error:
        shown, refusal = None, error
        trades.add_refused()
    # Where a slice, a pool or the chip is too small, no other plan comes closer to a limit of the user's.
    if refusal and not _is_against_a_budget(refusal, options):
        raise with_remedies(refusal, model, options)
    trades.try_extremes()
    if refusal:
        trades.try_to_fit(refusal)
        if not trades.found:
            raise with_remedies(refusal, model, options)
    if for_chart:
        trades.try_between()
    shown = shown or _closest(trades, options)
    report = describe(shown.plan, options)
    report["advice"] = advise(shown.plan, report, options)
    report["closest"] = shown.flags if refusal else None
    # Of the options that come to the same plan, only the first are listed.
    distinct: dict[object, Trade] = {}
    for trade in shown, *trades.found:
        distinct.setdefault(tuple(trade.figures.values()), trade)
    report["trade_offs"] = [{"options": t.flags, "is_shown": t is shown, **t.figures} for t in distinct.values()]
    report["alternatives"] = _frugal(trades, shown)
    return Verdict(shown.plan, report, refusal)


def _is_against_a_budget(refusal: DoesNotFitError, options: Options) -> bool:
    budgets = {"ram": options.ram_limit, "flash": options.flash_limit, "time": options.time_limit}
    return isinstance(refusal, ShortageError) and budgets.get(refusal.resource) is not None


def _frugal(trades: Trades, but: Trade) -> dict[str, int]:
    return {each.flags: each.plan.ram_bytes for each in trades.found if each.flags in _FRUGAL and each is not but}


def _closest(trades: Trades, options: Options) -> Trade:
    """Of the plans with the interface that was asked for, the one that overshoots its worst limit the least."""

    def distance(trade: Trade) -> tuple[bool, float]:
        return trade.figures["changes_interface"], overshoot(trade.figures, limits_of(trade.plan, options))

    return min(trades.found, key=distance)
