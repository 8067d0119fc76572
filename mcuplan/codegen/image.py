"""Renders the C around a model that makes it an image, and the loader that firmware runs it with."""

from collections.abc import Mapping
from typing import NamedTuple

from mcuplan.codegen.jinja import environment
from mcuplan.installation import VERSION
from mcuplan.options import Options
from mcuplan.plans import Plan
from mcuplan.targets import TARGETS


class _Need(NamedTuple):
    """Memory that an instance of the model must be given."""

    name: str | None
    """The name under which firmware may lend it. Without one, it always comes from the arena."""
    is_pool: bool
    bytes: int
    alignment: int
    member: str
    """The pointer to it, in the image's `instance` struct."""


def render_loader(options: Options) -> dict[str, str]:
    """The loader's files by name. They depend on the target and the build's restrictions, and not on the model."""
    variables = {"options": options, "architecture": TARGETS[options.target].backend.architecture, "version": VERSION}
    return {f"mcuplan_loader.{kind}": _render(f"loader.{kind}", variables) for kind in "hc"}


def render_image(plan: Plan, address: int) -> dict[str, str]:
    """The source of the header and the linker script, by file name."""
    streams = [entry.stream for entry in plan.entries if entry.stream]
    needs = [
        _Need(
            name=region.name if region.pool else region.member if region.kind == "imported" else None,
            is_pool=region.pool is not None,
            bytes=region.size,
            alignment=region.alignment,
            member=f"memory.{region.member}",
        )
        for region in plan.regions
        if region.kind in ("workspace", "imported")
    ]
    if streams:
        needs.append(_Need(None, False, max(port.tensor.bytes for port in streams), 1, "whole_input"))
    variables = {
        "prefix": plan.name,
        "PREFIX": plan.name.upper(),
        "options": plan.options,
        "model_sha256": plan.model.sha256,
        "address": address,
        "entries": plan.entries,
        "needs": needs,
        "constant_pools": [region for region in plan.regions if region.kind == "constant" and not region.is_internal],
        "streams": streams,
        "longest_row": max((port.tensor.bytes // port.tensor.rows for port in streams), default=0),
    }
    return {name: _render(name, variables) for name in ("image.c", "image.ld")}


def _render(name: str, variables: Mapping[str, object]) -> str:
    return environment().get_template(f"image/{name}.j2").render(variables)
