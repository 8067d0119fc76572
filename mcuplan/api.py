"""The verbs of the Python API that plan a model and write C."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcuplan.codegen import render
from mcuplan.codegen.group import render_group
from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.files import write_generated
from mcuplan.formats import load
from mcuplan.ir.graph import Model
from mcuplan.names import model_name
from mcuplan.options import Options
from mcuplan.planning import make_plan
from mcuplan.plans import Plan
from mcuplan.report.alternatives import ram_with_other_options
from mcuplan.report.data import describe, read_report


def plan(model: Model | Path | str, **options: Any) -> Plan:
    """Schedule a model and place its buffers. The options are the command line's, with underscores."""
    chosen = Options(**options)
    return plan_with(model if isinstance(model, Model) else load(model), chosen)


def compile(model: Model | Path | str, output: Path | str, **options: Any) -> Plan:
    """Write NAME.h, NAME.c and NAME.json into the folder `output`."""
    planned = plan(model, **options)
    write_generated(Path(output), _files(planned))
    return planned


def group(members: Sequence[Path | str], output: Path | str, name: str = "models", **options: Any) -> None:
    """Write NAME.h, with which models share one arena.

    A member is a model, which is compiled with `options`, or the JSON report of one that is compiled already.
    """
    if not members:
        raise UsageError("a group needs at least one model")
    files: dict[str, str] = {}
    reports = []
    for member in map(Path, members):
        planned = None if member.suffix == ".json" else plan(member, **options)
        reports.append(describe(planned) if planned else read_report(member))
        files |= _files(planned) if planned else {}
    name = model_name(name, name)
    write_generated(Path(output), files | {f"{name}.h": render_group(name, reports)})


def sources(planned: Plan) -> dict[str, str]:
    """The header and the source, by file name."""
    if not planned.options.self_test:
        return render(planned)
    from mcuplan.verification import known_answer  # It is slow to import, and few builds need it.

    return known_answer.sources(planned)


def plan_with(model: Model, options: Options) -> Plan:
    """A model that does not fit gets advice on options that would make it fit."""
    try:
        return make_plan(model, options)
    except DoesNotFitError as error:
        others = ram_with_other_options(model, options)
        advice = [f"with {flags} it takes {size:,} bytes" for flags, size in others]
        raise DoesNotFitError("\n  ".join([str(error), *advice])) from None


def _files(planned: Plan) -> dict[str, str]:
    return sources(planned) | {f"{planned.name}.json": json.dumps(describe(planned), indent=1) + "\n"}
