"""Answers "does it fit?" for `mcuplan plan`: the report of a plan, with what other options would give."""

from typing import NamedTuple

from mcuplan.errors import DoesNotFitError
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.planning import make_plan
from mcuplan.plans import Plan
from mcuplan.report.advice import advise
from mcuplan.report.alternatives import Trade, Trades
from mcuplan.report.data import describe
from mcuplan.report.fit import Report, chip_facts

_FRUGAL = ("--optimize ram", "--optimize ram --stream-input")


class Answer(NamedTuple):
    plan: Plan
    report: Report
    refusal: DoesNotFitError | None
    """Set if the limits cannot be kept. The plan is then the one that comes closest."""


def answer(model: Model, options: Options, *, for_chart: bool) -> Answer:
    trades, refusal = Trades(model, options), None
    try:
        shown: Trade | None = trades.add_chosen(make_plan(model, options))
    except DoesNotFitError as error:
        shown, refusal = None, error
        trades.add_refused()
    trades.try_extremes()
    if refusal:
        trades.try_to_fit()
        if options.ram_limit is not None or options.pools:
            savings = [f"with {flags} it takes {size:,} bytes" for flags, size in _frugal(trades).items()]
            refusal = DoesNotFitError("\n  ".join([str(refusal), *savings]))
        # Where only the pools are too small, there is no limit to come close to.
        if not trades.found or (options.ram_limit, options.flash_limit) == (None, None):
            raise refusal
    if for_chart:
        trades.try_between()
    shown = shown or _closest(trades, options)
    report = describe(shown.plan, options)
    report["advice"] = advise(shown.plan, report)
    report["closest"] = shown.flags if refusal else None
    # Of the options that come to the same plan, only the first are listed.
    distinct: dict[object, Trade] = {}
    for trade in shown, *trades.found:
        distinct.setdefault(tuple(trade.figures.values()), trade)
    report["trade_offs"] = [{"options": t.flags, "is_shown": t is shown, **t.figures} for t in distinct.values()]
    report["alternatives"] = _frugal(trades, shown)
    return Answer(shown.plan, report, refusal)


def _frugal(trades: Trades, but: Trade | None = None) -> dict[str, int]:
    return {each.flags: each.plan.ram_bytes for each in trades.found if each.flags in _FRUGAL and each is not but}


def _closest(trades: Trades, options: Options) -> Trade:
    """Of the plans with the interface that was asked for, the one that overshoots its worse limit the least."""
    chip = chip_facts(options)

    def distance(trade: Trade) -> tuple[bool, float]:
        needs = {
            "ram_limit_bytes": trade.figures["ram_bytes"],
            "flash_limit_bytes": trade.figures["flash_bytes_at_most"],
        }
        ratios = [needed / max(1, chip[limit]) for limit, needed in needs.items() if chip[limit] is not None]
        return trade.figures["changes_interface"], max(ratios)

    return min(trades.found, key=distance)
