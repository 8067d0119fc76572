"""Links a model's code and weights into an image for a flash slot, which firmware loads at run time.

templates/image/loader.h.j2 defines the header, and the compiler lays it out. Only the checksum is filled in here.
"""

import struct
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcuplan import api
from mcuplan.codegen.jinja import environment
from mcuplan.errors import DoesNotFitError, UsageError, naming
from mcuplan.files import write_files, write_generated
from mcuplan.installation import VERSION
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.plans import Plan
from mcuplan.targets import TARGETS, Board
from mcuplan.units import parse_size
from mcuplan.verification.known_answer import sources
from mcuplan.verification.toolchain import Cross, option_flags
from mcuplan.verification.tools import RunError, run

_CHECKSUM_OFFSET = 12
_ARENA_BYTES_OFFSET = 56
_LONGEST_TARGET_NAME = 31


@dataclass(frozen=True)
class Image:
    """The sizes that the firmware must provide, as the image's header states them."""

    bytes: int
    arena_bytes: int
    state_bytes: int


def image(
    model: Model | Path | str,
    output: Path | str,
    *,
    address: int | str,
    slot_size: int | str | None = None,
    loader: Path | str | None = None,
    cc: str | None = None,
    cflags: Sequence[str] = (),
    link: Sequence[Path | str] = (),
    **options: Any,
) -> Image:
    """Write the model as a flash image for `address`, and the loader's two C files into the folder `loader`."""
    if isinstance(cflags, str) or isinstance(link, str):
        raise UsageError("cflags and link each take a list of strings, not one string")
    with naming("--address"):
        start = parse_size(address)
    if start % 4 or start >= 2**32:
        raise UsageError(f"--address must be a 32-bit address and a multiple of 4, not {start:#x}")
    with naming("--slot-size"):
        room = 2**32 - start if slot_size is None else parse_size(slot_size)
    chosen = Options(**options)
    toolchain = Cross(TARGETS[chosen.target], board := _board_for(chosen), cc, [*option_flags(board, chosen), *cflags])

    plan = api.plan(model, **options)
    if plan.name.lower().startswith("mcuplan"):
        raise UsageError(f"the name {plan.name!r} would clash with the loader's own: choose another --name")
    if Path(output).resolve() == plan.model.path.resolve():
        raise UsageError(f"{output} is the model itself: choose another file for the image")
    loader_files = {f"mcuplan_loader.{kind}": _render(f"loader.{kind}", plan, start) for kind in "hc"}
    with tempfile.TemporaryDirectory(prefix="mcuplan-") as temporary:
        try:
            content = _link(plan, start, loader_files, [Path(path) for path in link], toolchain, Path(temporary))
        except RunError as error:
            raise UsageError(f"the image could not be built: {error}") from None
    if len(content) > room:
        raise DoesNotFitError(f"the image takes {len(content):,} bytes, and its slot has {room:,}")

    struct.pack_into("<I", content, _CHECKSUM_OFFSET, zlib.crc32(content[_CHECKSUM_OFFSET + 4 :]))
    if loader is not None:
        write_generated(Path(loader), loader_files)
    write_files({Path(output): bytes(content)})
    return Image(len(content), *struct.unpack_from("<2I", content, _ARENA_BYTES_OFFSET))


def _board_for(options: Options) -> Board:
    """Refuses the options whose interface the loader does not have."""
    refused = {
        "--pools": options.pools is not None,
        "--memory-manager": options.memory_manager != "static",
        "--stream-input": options.stream_input,
        "--import-inputs": options.import_inputs,
        "--import-outputs": options.import_outputs,
        "a second --signature": len(options.signature_keys) > 1,
    }
    for flag, is_given in refused.items():
        if is_given:
            raise UsageError(f"an image has one run on one arena with whole inputs in it, so it cannot take {flag}")
    board = TARGETS[options.target].board
    if board is None:
        raise UsageError(f"an image is machine code, so it needs a --target other than {options.target}")
    if len(options.target) > _LONGEST_TARGET_NAME:
        raise UsageError(f"an image's header has room for a target's name of {_LONGEST_TARGET_NAME} characters")
    return board


def _render(name: str, plan: Plan, address: int) -> str:
    variables = {"plan": plan, "options": plan.options, "address": address, "version": VERSION}
    return environment().get_template(f"image/{name}.j2").render(variables, prefix=plan.name, PREFIX=plan.name.upper())


def _link(
    plan: Plan, address: int, loader_files: dict[str, str], own_sources: list[Path], toolchain: Cross, folder: Path
) -> bytearray:
    files = {f"model/{name}": text for name, text in sources(plan).items()} | loader_files
    files |= {name: _render(name, plan, address) for name in ("header.c", "image.ld")}
    write_files({folder / name: text for name, text in files.items()})

    c_files = [folder / "header.c", folder / "model" / f"{plan.name}.c", *own_sources]
    objects = [folder / f"{index}.o" for index in range(len(c_files))]
    for source, object_file in zip(c_files, objects, strict=True):
        warnings = ["-Wno-error"] if source in own_sources else []
        toolchain.compile(["-iquote", folder / "model", *warnings, source], object_file)
    run([*toolchain.linker, "-T", folder / "image.ld", *objects, "-lm", "-o", folder / "image.elf"])
    run([toolchain.architecture.binutil("objcopy"), "-O", "binary", folder / "image.elf", folder / "image.bin"])
    return bytearray((folder / "image.bin").read_bytes())
