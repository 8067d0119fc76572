"""The verbs of the Python API that plan a model and write C."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from mcuplan.codegen import render
from mcuplan.codegen.group import with_group
from mcuplan.embedding.limits import with_stored_limits
from mcuplan.errors import DoesNotFitError
from mcuplan.files import one_command, refuse_namesake, write_generated
from mcuplan.formats import load
from mcuplan.ir.graph import Model
from mcuplan.memory.problem import Pool
from mcuplan.options import GroupKeywords, Keywords, Options
from mcuplan.planning import make_plan
from mcuplan.planning.group import plan_group
from mcuplan.plans import Plan
from mcuplan.report.advice import with_remedies
from mcuplan.report.data import describe


def plan(model: Model | Path | str, **options: Unpack[Keywords]) -> Plan:
    """Schedule a model and place its buffers. The options are the command line's, with underscores."""
    chosen = Options(**options)
    return plan_with(load(model), chosen)


@one_command()
def compile(model: Model | Path | str, output: Path | str, **options: Unpack[Keywords]) -> Plan:
    """Write NAME.h, NAME.c and NAME.json into the folder `output`."""
    planned = plan(model, **options)
    write_generated(Path(output), _files(planned, Path(output)))
    return planned


@one_command()
def group(
    members: Sequence[Path | str], output: Path | str, name: str = "models", **options: Unpack[GroupKeywords]
) -> None:
    """Write NAME.h, with which models share one arena.

    A member is a model, which is compiled with `options`, or the JSON report of one that is compiled already.
    """
    loaded = [path if path.suffix == ".json" else load(path) for path in map(Path, members)]
    planned = plan_group(name, loaded, Options(**options))
    files = {file: text for each in planned.plans for file, text in _files(each, Path(output)).items()}
    write_generated(Path(output), with_group(planned, files))


def sources(planned: Plan) -> dict[str, str]:
    """The header and the source, by file name."""
    if not planned.options.self_test:
        return render(planned)
    from mcuplan.verification import known_answer  # It is slow to import, and few builds need it.

    return known_answer.sources(planned)


def plan_with(model: Model, options: Options, pools: Sequence[Pool] | None = None) -> Plan:
    """A model that does not fit gets advice on options that would make it fit."""
    options = with_stored_limits(options, model)
    try:
        return make_plan(model, options, pools)
    except DoesNotFitError as error:
        raise with_remedies(error, model, options) from None


def _files(planned: Plan, folder: Path) -> dict[str, str]:
    if planned.options.name is None:
        refuse_namesake(folder / f"{planned.name}.json", planned.model.path)
    return sources(planned) | {f"{planned.name}.json": json.dumps(describe(planned), indent=1) + "\n"}
