"""Keeps track of which registers are in use, and of what they hold."""

from collections.abc import Callable, Iterable

from mcuplan.backends.arm.assembler.operands import LR, R9, Bank, Register, ranges

_BANKS: dict[Bank, list[Register]] = {
    "r": [*(Register("r", number) for number in range(13)), LR],
    "s": [Register("s", number) for number in range(32)],
    "q": [Register("q", number) for number in range(8)],
}


class RegisterFile:
    def __init__(self, reserves_r9: bool) -> None:
        self._busy = {R9} if reserves_r9 else set()
        self.touched: set[Register] = set()
        self.notes: dict[tuple[str, str], None] = {}

    def free(self, bank: Bank = "r", where: Callable[[Register], bool] | None = None) -> list[Register]:
        """The free registers, in rising order."""
        return [each for each in _BANKS[bank] if self._is_free(each) and (where is None or where(each))]

    def claim(self, registers: Iterable[Register], holds: str) -> None:
        claimed = list(registers)
        assert all(map(self._is_free, claimed)), f"{ranges(claimed)} cannot hold {holds}: in use or reserved"
        self._busy.update(claimed)
        self.touched.update(claimed)
        if claimed:
            self.notes[ranges(claimed), holds] = None

    def release(self, registers: Iterable[Register]) -> None:
        for register in registers:
            self._busy.remove(register)

    def _is_free(self, register: Register) -> bool:
        if register.bank == "s" and Register("q", register.number // 4) in self._busy:
            return False
        if register.bank == "q" and any(Register("s", 4 * register.number + i) in self._busy for i in range(4)):
            return False
        return register not in self._busy
