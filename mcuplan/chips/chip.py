"""The processor that the code is for, with what the user has said about its memory and its registers."""

from dataclasses import dataclass, field
from functools import cached_property

from mcuplan.chips.datasheet import Datasheet
from mcuplan.chips.memory import TYPICAL_FLASH, Memory
from mcuplan.chips.pipeline import Pipeline
from mcuplan.chips.prices import Prices
from mcuplan.files.toml import one_of
from mcuplan.targets import Target

SLICE_FILL = 0.75
"""Slices are filled only this far, since a piece can take a fifth more than its estimate."""
MARGIN_OF_C = 1.3
"""C counts for so many times its estimate in a slice, since its cycles also depend on the user's compiler."""
SLICED_CALL_CYCLES = 55
"""About what a sliced run spends on one call: on its arguments, and on deciding whether to pause."""
MANAGER_CYCLES = {"static": 0, "test": 50, "simple": 50, "buddy": 300}
"""About what each memory manager spends on taking and releasing one buffer, without the caller's own allocator."""
_LONGEST_LOOP = 1024
"""Unrolling beyond this many bytes saves too few cycles to be worth the flash, however large the cache is."""
_SMALLEST_USEFUL_CACHE = 512
"""No tuned loop fits a smaller cache, so there a longer one loses nothing."""
_SOFT_FLOAT_BYTES = 2000
"""About what the library's float addition and multiplication take, together with the loop that calls them."""


@dataclass(frozen=True)
class Chip:
    """`Options.processor` makes one. Every estimate of cycles comes from its `pipeline`, its `prices` and its waits."""

    target: Target
    flash: Memory = TYPICAL_FLASH
    reserves_r9: bool = False
    needs_alignment: bool = False
    has_imported_buffers: bool = False
    """The caller's own buffers are aligned only for their elements."""
    longest_call: float | None = None
    """The cycles that one call of a kernel may take under `--max-slice`."""
    saves_flash: bool = False
    """Whether kernels that are smaller but slower are wanted too."""
    keeps_last_bit: bool = False
    """Whether floats must be rounded as the reference rounds them. It is set only for the operators that need it."""
    has_weights_in_ram: bool = False
    """Whether the kernel's constants were copied into scratch, so that reading them never waits."""
    weights: Memory | None = None
    """Where the constants lie, if pools put them in slower memory than the code's flash."""
    datasheet: Datasheet | None = field(default=None, hash=False)
    """None unless the user named a chip."""

    @property
    def reads_unaligned(self) -> bool:
        return self.target.backend.reads_unaligned and not self.needs_alignment

    @cached_property
    def core(self) -> str:
        """The name under which the back end lists this core's pipeline and prices."""
        if self.datasheet and self.datasheet.core and self.datasheet.target == self.target.name:
            return self.datasheet.core
        return one_of(self.target.timings, self.target.backend.module("timings").PIPELINES, "core")

    @cached_property
    def pipeline(self) -> type[Pipeline] | None:
        """None for a target that may run on any core. Its estimates can rank plans, but must not be shown."""
        pipeline: type[Pipeline] | None = self.target.backend.module("timings").PIPELINES[self.core]
        return pipeline

    @cached_property
    def prices(self) -> Prices:
        backend = self.target.backend
        prices: Prices = backend.module("timings").prices(self.core, backend.has_float_unit)
        if not backend.has_float_unit and self.flash.code_cache_bytes >= _SMALLEST_USEFUL_CACHE:
            waits = backend.refetched_soft_floats * self.refetch_waits(_SOFT_FLOAT_BYTES, cycles=1)
            prices = prices.with_slower_floats(1 + waits)
        if self.reads_unaligned:
            # Before version 19, clang avoids unaligned words by default, and a slice must keep its limit even then.
            return prices if self.longest_call is None else prices.without_inline_copies()
        if self.saves_flash and not backend.reads_unaligned:
            prices = prices.with_calls_for_short_copies(backend.inline_copies)
        if not (backend.reads_unaligned or self.has_imported_buffers or self.longest_call):
            return prices  # They were measured without unaligned words. A slice must allow for the worst addresses.
        return prices.without_unaligned_words(has_own_loop=self.needs_alignment, may_be_odd=self.has_imported_buffers)

    @property
    def step_cycles(self) -> float:
        """What a time slice spends on checking the caller's memory, and on finding the place where the run paused."""
        return self.prices.of(instruction=60) + self.code_waits(200)

    def loop_bytes(self, beside: int) -> int:
        """The size of the longest loop that stays in the code cache together with `beside` bytes of other code."""
        cache = self.flash.code_cache_bytes
        return (cache if _SMALLEST_USEFUL_CACHE <= cache < _LONGEST_LOOP else _LONGEST_LOOP) - beside

    @property
    def constant_memory(self) -> Memory:
        return self.weights or self.flash

    def flash_waits(self, bytes: float, passes: float = 1) -> float:
        """The cycles lost in reading constants from start to end, again and again. What fits the cache stays there."""
        memory = self.constant_memory
        uncached_passes = 0 if self.has_weights_in_ram else 1 if bytes <= memory.data_cache_bytes else passes
        return uncached_passes * bytes * memory.wait_per_byte

    def refetch_waits(self, code_bytes: int, cycles: float) -> float:
        """The cycles lost by C that computes for `cycles` and overflows the code cache. It runs 2 bytes in a cycle."""
        return self.code_waits(2 * cycles) if code_bytes > self.flash.code_cache_bytes else 0

    def code_waits(self, bytes: float) -> float:
        """The cycles lost in running once through code that other code has run since."""
        flash = self.flash
        hidden = flash.line_bytes // 4 if flash.prefetch else 0  # A line of long instructions runs this long.
        evicted = min(1, _LONGEST_LOOP / max(1, flash.code_cache_bytes))  # A large cache keeps several kernels.
        return evicted * bytes / flash.line_bytes * max(0, flash.wait_states - hidden)
