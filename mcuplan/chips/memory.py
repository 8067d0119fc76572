"""One memory of a chip: where it lies, and how long the core waits for it."""

from typing import Annotated

from msgspec import Meta, structs

from mcuplan.files.toml import Bytes, Table


class Memory(Table, frozen=True, kw_only=True):  # type: ignore[misc]
    size: Bytes
    start: Annotated[int, Meta(ge=0, lt=1 << 32)] | None = None
    wait_states: Annotated[float, Meta(ge=0, le=1e6)] = 0
    """The core's cycles that are lost in reading one line that is not cached."""
    line_bytes: Annotated[int, Meta(ge=4, le=1024, multiple_of=4)] = 4
    code_cache_bytes: Bytes = Bytes(0)
    data_cache_bytes: Bytes = Bytes(0)
    shares_cache: bool = False
    """Whether code and data lie in one cache, whose size both keys then give."""
    prefetch: bool = False
    """Whether the next line of code is read while the current one runs."""

    @property
    def wait_per_byte(self) -> float:
        return self.wait_states / self.line_bytes

    def waiting(self, wait_states: float | None) -> "Memory":
        """The same memory with other wait states, if there are any."""
        return self if wait_states is None else structs.replace(self, wait_states=wait_states)


TYPICAL_FLASH = Memory(
    size=Bytes(0), line_bytes=8, code_cache_bytes=Bytes(1024), data_cache_bytes=Bytes(256), prefetch=True
)
"""Stands in where no chip is named. Its caches are those of an STM32L4, and typical of parts at 80 to 180 MHz."""
