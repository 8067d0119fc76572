"""Runs the very bytes of an image file through the loader, in the place of the plain build."""

from dataclasses import dataclass
from pathlib import Path

from mcuplan.codegen.image import render_loader
from mcuplan.errors import UsageError
from mcuplan.files import write_files
from mcuplan.formats.image import Image, read_image
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.plans import Region
from mcuplan.targets import TARGETS
from mcuplan.toolchain import Toolchain, toolchain_for
from mcuplan.toolchain.runners import UserModeQemu
from mcuplan.verification.guest import Guest
from mcuplan.verification.settings import Settings


def image_of(model: Model, path: Path, settings: Settings) -> Image:
    image = read_image(path)
    if image.model_sha256 != model.sha256:
        raise UsageError(f"{path} was made from another file than {model.path}: their SHA-256 digests differ")
    if settings.runner != "qemu":
        raise UsageError("--image runs only under QEMU, so it takes no other --runner")
    return image


def image_toolchain(image: Image, options: Options, settings: Settings) -> Toolchain:
    if options.target != image.target:
        raise UsageError(f"{settings.image} is an image for {image.target}, and not for {options.target}")
    runner = UserModeQemu(TARGETS[image.target], range(image.address, image.address + image.bytes))
    return toolchain_for(image.target, settings.cc, settings.cflags, options, runner)


@dataclass(kw_only=True)
class ImageGuest(Guest):
    """Its `files` go unused, and its toolchain must have memory at the image's address."""

    image: Image

    def measure(self) -> tuple[int, int, int]:
        return self.image.arena_bytes + self.image.state_bytes, 0, self.image.bytes

    def _write_sources(self) -> None:
        alignment = max(8, *(region.alignment for region in self.plan.regions))
        arena = Region("arena", "arena", "workspace", self.image.arena_bytes, alignment)
        state = Region("state", "state", "state", self.image.state_bytes, alignment)
        glue = self._render("image_glue.c", image=self.image, guarded=[arena, state], second_bank=[])
        files: dict[str, str | bytes] = {"image_glue.c": glue, "image.bin": bytes(self.image.content)}
        files |= render_loader(self.plan.options)
        write_files({self.folder / name: content for name, content in files.items()})

    def _build(self, checked: bool) -> Path:
        sources = [self.folder / "image_glue.c", self.folder / "mcuplan_loader.c"]
        return self._link("image", [*sources, f"-Wa,-I{self.folder}"], [], checked=False)
