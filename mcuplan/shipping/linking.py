"""Links C files into the bytes of a flash slot, and checks that the result needs nothing outside the slot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mcuplan.errors import UsageError
from mcuplan.files import write_files
from mcuplan.formats.image import MAGIC
from mcuplan.shipping.stack import deepest_stack
from mcuplan.targets import Backend
from mcuplan.toolchain.compilers import CrossCompiler
from mcuplan.toolchain.elf import sections, symbols
from mcuplan.toolchain.tools import run

# The stack is bounded from each object's own figures, which link-time optimisation would make untrue.
_FOR_THE_STACK = ("-fstack-usage", "-fno-lto")


class Linked(NamedTuple):
    content: bytes
    stack_bytes: int | None


def link_slot(
    files: Mapping[str, str],
    own_sources: Sequence[Path],
    address: int,
    compiler: CrossCompiler,
    backend: Backend,
    folder: Path,
) -> Linked:
    """`files` are the generated sources and image.ld, by their names in the empty `folder`."""
    write_files({folder / name: text for name, text in files.items()})
    sources = [*(folder / name for name in files if name.endswith(".c")), *own_sources]
    objects = [folder / f"{index}.o" for index in range(len(sources))]
    for source, object_file in zip(sources, objects, strict=True):
        warnings = ["-Wno-error"] if source in own_sources else []
        compiler.compile(["-iquote", folder / "model", *_FOR_THE_STACK, *warnings, source], object_file)
    program = folder / "image.elf"
    compiler.link(["-T", folder / "image.ld", "-Wl,--build-id=none", *objects], program)
    content = _slot_content(program, address)
    listing = run([compiler.binutil("objdump"), "-d", "--no-show-raw-insn", program])
    return Linked(content, deepest_stack(program, listing, folder.glob("*.su"), backend.module("disassembly")))


def _slot_content(program: Path, address: int) -> bytes:
    """A loader sees only the slot, so all that the program loads must be one section there, with the header first."""
    loaded = {section.name: section for section in sections(program)}
    slot = loaded.pop(".image", None)
    if variables := loaded.get(".variables"):
        names = [each.name for each in symbols(program) if each.size and each.address >= variables.address]
        examples = f", such as {', '.join(names[:3])}" if names else ""
        raise UsageError(f"an image has no RAM but its arena and state, so it cannot have static variables{examples}")
    if loaded:
        raise UsageError(f"the section {next(iter(loaded))} lies outside the image: look for its cause in --cflags")
    if slot is None or slot.address != address or not slot.content.startswith(MAGIC):
        raise UsageError(f"the linker did not put the image's header at {address:#x}: look for the cause in --cflags")
    return slot.content
