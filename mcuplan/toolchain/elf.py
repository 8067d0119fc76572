"""What a linked program holds: its sections and its symbols."""

from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


class ElfSection(NamedTuple):
    name: str
    address: int
    size: int
    is_writable: bool
    has_content: bool
    """It is false for a section that only reserves memory, such as .bss."""
    content: bytes


class ElfSymbol(NamedTuple):
    name: str
    address: int
    """The address as the file has it. Some cores set the lowest bit of a function's address."""
    size: int
    is_function: bool


def sections(program: Path) -> list[ElfSection]:
    """The sections that take memory when the program runs."""
    with ELFFile.load_from_path(str(program)) as elf:
        return [
            ElfSection(
                each.name,
                each["sh_addr"],
                each["sh_size"],
                is_writable=bool(each["sh_flags"] & SH_FLAGS.SHF_WRITE),
                has_content=each["sh_type"] != "SHT_NOBITS",
                content=b"" if each["sh_type"] == "SHT_NOBITS" else each.data(),
            )
            for each in elf.iter_sections()
            if each["sh_flags"] & SH_FLAGS.SHF_ALLOC and each["sh_size"]
        ]


def symbols(program: Path) -> list[ElfSymbol]:
    """The symbols that the program defines, static ones and labels included."""
    with ELFFile.load_from_path(str(program)) as elf:
        return [
            ElfSymbol(each.name, each["st_value"], each["st_size"], each["st_info"]["type"] == "STT_FUNC")
            for table in elf.iter_sections()
            if isinstance(table, SymbolTableSection)
            for each in table.iter_symbols()
            if each.name and each["st_shndx"] != "SHN_UNDEF"
        ]


def flash_and_ram(program: Path) -> tuple[int, int]:
    """Initialised variables count in both, since their first values are stored in flash."""
    found = sections(program)
    return sum(each.size for each in found if each.has_content), sum(each.size for each in found if each.is_writable)
