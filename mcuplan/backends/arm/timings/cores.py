"""The pipelines of the Cortex-M cores. Where a source gives a range of cycles, the middle of it is taken.

docs/estimates.md names the sources of each, and says how it was checked.
"""

from collections.abc import Mapping
from typing import ClassVar

from mcuplan.chips.pipeline import Effects, Kind, Pipeline, Timing

_LOADS = (Kind.LOAD, Kind.SHORT_LOAD)
_DIRECT_BRANCHES = (Kind.BRANCH, Kind.JUMP, Kind.CALL)
_BRANCHES = (*_DIRECT_BRANCHES, Kind.INDIRECT_JUMP)
_MULTIPLIES = (Kind.MULTIPLY, Kind.MULTIPLY_ADD, Kind.LONG_MULTIPLY, Kind.LONG_MULTIPLY_ADD)
Timings = Mapping[Kind, Timing]


class CortexM0Plus(Pipeline):
    """Two stages, with the single-cycle multiplier. No instruction overlaps another."""

    usual_refill = 1
    timings: ClassVar[Timings] = {
        **dict.fromkeys([*_LOADS, Kind.STORE, Kind.CALL], Timing(2)),
        Kind.TRANSFER: Timing(per_access=1),
    }


class CortexM0(CortexM0Plus):
    """A third stage makes each taken branch one cycle longer."""

    usual_refill = 2


class CortexM23(CortexM0Plus):
    """The M0+'s pipeline, with the faster of its two dividers."""

    timings: ClassVar[Timings] = {**CortexM0Plus.timings, Kind.DIVIDE: Timing(17)}


class CortexM3(Pipeline):
    """It has three stages. No result is forwarded to an address's computation, which waits for the register bank."""

    usual_refill, address_lead = 2, 1
    fetches_words = splits_unaligned_access = True
    timings: ClassVar[Timings] = {
        **dict.fromkeys([*_LOADS, Kind.STORE, Kind.MULTIPLY_ADD], Timing(2)),
        **dict.fromkeys(_DIRECT_BRANCHES, Timing(refill=1)),  # The target is fetched while the branch is decoded.
        Kind.TRANSFER: Timing(per_access=1),
        Kind.LONG_MULTIPLY: Timing(4),
        Kind.LONG_MULTIPLY_ADD: Timing(5),
        Kind.DIVIDE: Timing(7),
    }

    def __init__(self) -> None:
        super().__init__()
        self._since_load = self._floats = 0

    def cycles(self, this: Effects, timing: Timing) -> int:
        follows_load = self.previous.kind in _LOADS
        if this.kind is Kind.STORE and (follows_load or this.address.bit_count() == 1):
            return 1  # The write buffer takes the data while the next instruction runs.
        if this.kind in _LOADS and follows_load and self._chains(this):
            return 1  # The address goes out while the data of the load before comes in.
        return super().cycles(this, timing)

    def _chains(self, load: Effects) -> bool:
        return not load.moved

    def pairs(self, this: Effects) -> bool:
        return this.kind is Kind.CONDITION and self.previous.bytes == 2

    def stalls_at(self, address: int, this: Effects) -> bool:
        """A 32-bit instruction at an odd halfword spans two fetches, so a row of those drains the fetch buffer.

        It runs dry at the third after a load, and at every third of a row of one-cycle float instructions.
        """
        straddles = this.bytes == 4 and address % 4 == 2
        self._since_load = self._since_load + 1 if straddles and self._since_load else 0
        self._floats = self._floats + 1 if straddles and this.kind in (Kind.FLOAT, Kind.FLOAT_MOVE) else 0
        stalls = self._since_load == 4 or self._floats == 3
        if this.kind in _LOADS or this.kind is Kind.TRANSFER:
            self._since_load = 1
        elif stalls or this.kind in _BRANCHES:
            self._since_load = self._floats = 0
        return stalls


class CortexM4(CortexM3):
    """The M3's pipeline, with a multiplier that does everything in one cycle, and with the FPU."""

    timings: ClassVar[Timings] = {
        **CortexM3.timings,
        **dict.fromkeys(_MULTIPLIES, Timing()),
        Kind.FLOAT: Timing(delay=1),
        Kind.FLOAT_MULTIPLY_ADD: Timing(3, delay=1),
        Kind.FLOAT_DIVIDE: Timing(14, delay=1),
    }

    def _chains(self, load: Effects) -> bool:
        return not self.previous.moved & load.address


class CortexM33(Pipeline):
    """Loads and multiplications take one cycle, and their results one more. Some 16-bit instructions pair."""

    usual_refill = 2
    splits_unaligned_access = True
    timings: ClassVar[Timings] = {
        **dict.fromkeys([*_LOADS, *_MULTIPLIES, Kind.SHIFTED, Kind.PACKED], Timing(delay=1)),
        Kind.TRANSFER: Timing(0, delay=1, per_access=1),
        **dict.fromkeys([Kind.JUMP, Kind.CALL], Timing(refill=1)),
        Kind.DIVIDE: Timing(7),
        Kind.FLOAT_MOVE: Timing(unit="FPU"),
        Kind.FLOAT: Timing(delay=1, unit="FPU"),
        Kind.FLOAT_MULTIPLY_ADD: Timing(delay=3, unit="FPU", holds=3),
        Kind.FLOAT_DIVIDE: Timing(14, delay=1, unit="FPU"),
    }

    def pairs(self, this: Effects) -> bool:
        return this.kind in (Kind.CONDITION, Kind.BRANCH) and this.bytes == self.previous.bytes == 2


class CortexM55(Pipeline):
    """Nearly every instruction issues in one cycle, and waits only for a result or for a busy unit.

    A Helium instruction holds one of three units for two cycles. The next instruction starts in the second of them
    unless it needs the same unit. The pairing of some 16-bit instructions in one cycle is not modelled.
    """

    usual_refill = 2
    timings: ClassVar[Timings] = {
        **dict.fromkeys([*_MULTIPLIES, Kind.SHIFTED, Kind.PACKED], Timing(delay=1)),
        **dict.fromkeys(_LOADS, Timing(delay=1, unit="memory")),
        Kind.STORE: Timing(unit="memory"),
        Kind.TRANSFER: Timing(0, delay=1, unit="memory", per_access=0.5),  # The bus carries two words in a cycle.
        Kind.DIVIDE: Timing(7),
        Kind.LOOP_END: Timing(0, refill=0),
        Kind.FLOAT_MOVE: Timing(unit="multiplier"),
        Kind.FLOAT: Timing(delay=1, unit="multiplier"),
        Kind.FLOAT_MULTIPLY_ADD: Timing(delay=2, unit="multiplier"),
        Kind.FLOAT_DIVIDE: Timing(15, delay=1, unit="multiplier"),
        Kind.DOUBLE: Timing(14, delay=1, unit="multiplier"),
        Kind.DOUBLE_MULTIPLY: Timing(21, delay=1, unit="multiplier"),
        Kind.DOUBLE_DIVIDE: Timing(29, delay=1, unit="multiplier"),
        Kind.VECTOR: Timing(unit="integer", holds=2),
        Kind.VECTOR_SHIFT: Timing(delay=1, unit="integer", holds=2),
        Kind.VECTOR_NARROW: Timing(delay=2, unit="integer", holds=2),
        Kind.VECTOR_FLOAT: Timing(unit="multiplier", holds=2),
        Kind.VECTOR_MULTIPLY: Timing(delay=1, unit="multiplier", holds=2),
        Kind.VECTOR_ACCESS: Timing(unit="memory", holds=2),
        Kind.VECTOR_GATHER: Timing(-1, unit="memory", holds=2, per_access=1),
    }


class CortexM7(Pipeline):
    """Issues two instructions in a cycle if they need different units, and predicts a loop's branch."""

    usual_refill, address_lead = 4, 1
    splits_unaligned_access = True
    issue_width = 2
    timings: ClassVar[Timings] = {
        **dict.fromkeys(_DIRECT_BRANCHES, Timing(unit="branch", refill=0)),
        **dict.fromkeys(_MULTIPLIES, Timing(delay=1, unit="multiplier")),
        **dict.fromkeys([Kind.EXTEND, Kind.PACKED, Kind.SHIFTED], Timing(unit="shifter")),
        Kind.SHORT_LOAD: Timing(delay=1),
        Kind.STORE: Timing(unit="multiplier"),  # A store and a multiplication never pair.
        Kind.TRANSFER: Timing(0, per_access=0.5),
        Kind.DIVIDE: Timing(7),
        Kind.FLOAT_MOVE: Timing(delay=1),
        Kind.FLOAT: Timing(delay=2, unit="FPU"),
        Kind.FLOAT_MULTIPLY_ADD: Timing(delay=3, unit="FPU"),
        Kind.FLOAT_DIVIDE: Timing(16, unit="FPU"),
        Kind.DOUBLE: Timing(delay=3, unit="FPU"),
        Kind.DOUBLE_MULTIPLY: Timing(delay=6, unit="FPU", holds=4),
        Kind.DOUBLE_DIVIDE: Timing(30, unit="FPU"),
    }
    _alone = frozenset({Kind.TRANSFER, Kind.DIVIDE, Kind.VECTOR_GATHER})

    def pairs(self, this: Effects) -> bool:
        return this.kind not in self._alone and self.previous.kind not in self._alone


class CortexM85(CortexM7):
    """The M7's two slots with a second shifter and a second store, and the M55's units for Helium."""

    timings: ClassVar[Timings] = {
        **CortexM7.timings,
        **{kind: timing for kind, timing in CortexM55.timings.items() if kind >= Kind.VECTOR},
        **dict.fromkeys([Kind.SHIFTED, Kind.STORE], Timing()),
        **dict.fromkeys(_MULTIPLIES, Timing(delay=1, unit="scalar multiplier")),
        Kind.LOOP_END: Timing(unit="branch", refill=0),
        Kind.FLOAT_MOVE: Timing(unit="FPU"),
        Kind.FLOAT_DIVIDE: Timing(14, unit="FPU"),
        Kind.DOUBLE: Timing(delay=5, unit="FPU"),
    }

    def pairs(self, this: Effects) -> bool:
        """A vector instruction pairs only with a scalar one, and a vector access ends its pair."""
        last = self.previous.kind
        return super().pairs(this) and last is not Kind.VECTOR_ACCESS and min(last, this.kind) < Kind.VECTOR
