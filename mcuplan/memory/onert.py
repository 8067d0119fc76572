"""The planners behind onert's interface of claims and releases."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar

from mcuplan.errors import UsageError
from mcuplan.integers import round_up
from mcuplan.memory.online import BumpHeap, FirstFitHeap
from mcuplan.memory.planners import solve
from mcuplan.memory.problem import Buffer, Problem


@dataclass(frozen=True)
class Block:
    offset: int
    size: int


class _Planner(ABC):
    def __init__(self, alignment: int = 1) -> None:
        self._alignment = alignment
        self._claims: dict[Hashable, Buffer] = {}
        self._releases: dict[Hashable, int] = {}
        """When each block was released, as the number of claims that had been made by then."""
        self._blocks: dict[Hashable, Block] = {}

    def claim(self, index: Hashable, size: int, alignment: int = 1) -> None:
        """Starts the life of a block. Each index can be claimed once."""
        if index in self._claims:
            raise UsageError(f"{index!r} has already been claimed")
        now = len(self._claims)
        buffer = Buffer(str(index), size, now, now + 1, max(alignment, self._alignment))
        buffer.validate()
        self._claims[index] = buffer

    def release(self, index: Hashable) -> None:
        """Ends the life of a block. It keeps its entry in `memory_plans`."""
        if self._is_live(index):
            self._releases[index] = len(self._claims)

    def capacity(self) -> int:
        return max((block.offset + block.size for block in self.memory_plans().values()), default=0)

    @abstractmethod
    def memory_plans(self) -> dict[Hashable, Block]:
        """The block of every index that was ever claimed."""

    def _is_live(self, index: Hashable) -> bool:
        return index in self._claims and index not in self._releases


class _OnlinePlanner(_Planner):
    _heap_type: ClassVar[type[BumpHeap | FirstFitHeap]]

    def __init__(self, alignment: int = 1) -> None:
        super().__init__(alignment)
        self._heap = self._heap_type()

    def claim(self, index: Hashable, size: int, alignment: int = 1) -> None:
        super().claim(index, size, alignment)
        offset = 0
        if padded := self._padded(index):
            offset = self._heap.find(padded, self._claims[index].alignment)
            self._heap.take(offset, padded)
        self._blocks[index] = Block(offset, size)

    def memory_plans(self) -> dict[Hashable, Block]:
        return dict(self._blocks)

    def _padded(self, index: Hashable) -> int:
        return round_up(self._claims[index].size, self._claims[index].alignment)


class BumpPlanner(_OnlinePlanner):
    """Puts each block after the one before, and never reuses memory."""

    _heap_type = BumpHeap


class FirstFitPlanner(_OnlinePlanner):
    """Puts each block in the lowest gap that is free when it is claimed."""

    _heap_type = FirstFitHeap

    def release(self, index: Hashable) -> None:
        if not self._is_live(index):
            raise UsageError(f"{index!r} is not claimed, so it cannot be released")
        super().release(index)
        if padded := self._padded(index):
            self._heap.give_back(self._blocks[index].offset, padded)


class WICPlanner(_Planner):
    """Places the largest blocks first, so a later claim can move an earlier one."""

    def memory_plans(self) -> dict[Hashable, Block]:
        if len(self._blocks) < len(self._claims):
            buffers = {
                index: replace(claim, upper=self._releases.get(index, len(self._claims)))
                for index, claim in self._claims.items()
            }
            places = solve(Problem(list(buffers.values())), "wic").places
            self._blocks = {index: Block(places[buffer].offset, buffer.size) for index, buffer in buffers.items()}
        return dict(self._blocks)
