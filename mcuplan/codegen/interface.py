from collections.abc import Sequence

from mcuplan.ir.program import EntryPoint
from mcuplan.names import Namespace
from mcuplan.plans import Plan


def describe_entries(plan: Plan, symbols: Namespace) -> Sequence[EntryPoint]:
    return plan.entries
