"""Links a model's code and weights into an image for a flash slot, which firmware loads at run time."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from mcuplan import api
from mcuplan.codegen.image import render_image, render_loader
from mcuplan.errors import DoesNotFitError, UsageError, naming
from mcuplan.files import one_command, protect, read_bytes, refuse_overwriting, write_files, write_generated
from mcuplan.files.units import parse_size
from mcuplan.formats import load
from mcuplan.formats.image import Image, completed, file_content
from mcuplan.ir.graph import Model
from mcuplan.options import Keywords, Options
from mcuplan.planning import usable_pools
from mcuplan.plans import Plan
from mcuplan.shipping.linking import Linked, link_slot
from mcuplan.targets import TARGETS
from mcuplan.toolchain.compilers import CrossCompiler
from mcuplan.toolchain.tools import RunError

_LONGEST_TARGET_NAME = 31


@one_command()
def image(
    model: Model | Path | str,
    output: Path | str,
    *,
    address: int | str,
    slot_size: int | str | None = None,
    loader: Path | str | None = None,
    image_version: int = 0,
    image_data: Path | str | None = None,
    cc: str | None = None,
    cflags: Sequence[str] = (),
    link: Sequence[Path | str] = (),
    **options: Unpack[Keywords],
) -> Image:
    """Write the model as a flash image for `address`, and the loader's two C files into the folder `loader`."""
    if isinstance(cflags, str) or isinstance(link, str):
        raise UsageError("cflags and link each take a list of strings, not one string")
    if not 0 <= image_version < 2**32:
        raise UsageError(f"--image-version is a number of 32 bits, not {image_version}")
    start, room = _slot(address, slot_size)
    chosen = Options(**options)
    _refuse_target(chosen.target)
    compiler = CrossCompiler(chosen, cc, cflags)
    loaded = load(model)
    loader_files = render_loader(chosen) if loader is not None else {}
    protect(*link)
    with naming(image_data):
        data = read_bytes(Path(image_data)) if image_data else b""
    # An image has no variables, so the firmware lends it even the pools that the C would otherwise own.
    pools = [replace(pool, is_internal=False) if pool.kind == "workspace" else pool for pool in usable_pools(chosen)]
    refuse_overwriting(output, *(Path(loader or "", name) for name in loader_files))

    linked = _link(api.plan_with(loaded, chosen, pools), start, [Path(path) for path in link], compiler)
    made = completed(linked.content, start, version=image_version, stack_bytes=linked.stack_bytes, data=data)
    if made.bytes > room:
        raise DoesNotFitError(f"the image takes {made.bytes:,} bytes, and its slot has {room:,}")
    write_generated(Path(loader or ""), loader_files)
    write_files({Path(output): file_content(made, Path(output))})
    return made


def _slot(address: int | str, slot_size: int | str | None) -> tuple[int, int]:
    """Its first address and its bytes."""
    with naming("--address"):
        start = parse_size(address)
    if start % 4 or start >= 2**32:
        raise UsageError(f"--address must be a 32-bit address and a multiple of 4, not {start:#x}")
    with naming("--slot-size"):
        return start, min(2**32 - start, 2**32 if slot_size is None else parse_size(slot_size))


def _refuse_target(name: str) -> None:
    architecture = TARGETS[name].backend.architecture
    if architecture is None or TARGETS[name].board is None:
        raise UsageError(f"an image is machine code, so it needs a --target other than {name}")
    if architecture.is_for_stand_in:
        raise UsageError(f"mcuplan builds {name} only for a stand-in core, whose machine code is not your chip's")
    if len(name) > _LONGEST_TARGET_NAME:
        raise UsageError(f"an image's header has room for a target's name of {_LONGEST_TARGET_NAME} characters")


def _link(plan: Plan, address: int, own_sources: Sequence[Path], compiler: CrossCompiler) -> Linked:
    if plan.name.lower().startswith("mcuplan"):
        raise UsageError(f"the name {plan.name!r} would clash with the loader's own: choose another --name")
    files = {f"model/{name}": text for name, text in api.sources(plan).items()}
    files |= render_image(plan, address)
    files["mcuplan_loader.h"] = render_loader(plan.options)["mcuplan_loader.h"]
    with tempfile.TemporaryDirectory(prefix="mcuplan-") as folder:
        try:
            return link_slot(files, own_sources, address, compiler, TARGETS[plan.options.target].backend, Path(folder))
        except RunError as error:
            raise UsageError(f"the image could not be built: {error}") from None
