"""Loads the C templates."""

import contextlib
import functools
import re
from collections.abc import Set

import jinja2
from jinja2.bccache import Bucket

from mcuplan.codegen import text
from mcuplan.installation import TEMPLATES
from mcuplan.ir.arguments import c_type


class _Cache(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates in the user's temporary folder, since compiling them is a third of a whole run."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):  # A full disk here only costs time.
            super().dump_bytecode(bucket)


def _load(name: str) -> tuple[str, str, None]:
    """A template's text and file name. An absolute name finds a template outside the package."""
    path = TEMPLATES / name
    return path.read_text("utf-8"), str(path), None


@functools.cache
def environment() -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FunctionLoader(_load),
        bytecode_cache=_Cache(pattern="mcuplan-%s.cache"),
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    jinja.filters.update({name: function for name, function in vars(text).items() if name.startswith("c_")})
    jinja.filters["c_type"] = c_type
    return jinja


@functools.cache
def own_symbols() -> Set[str]:
    """The names that the templates around the kernels spell out after the model's prefix, such as "init"."""
    paths = [path for pattern in ("model.*.j2", "model/*.j2", "managers/*.j2") for path in TEMPLATES.glob(pattern)]
    source = "".join(path.read_text("utf-8") for path in paths)
    return set(re.findall(r"\{\{-? prefix \}\}_(\w+)", source))
