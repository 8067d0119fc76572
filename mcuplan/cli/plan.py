"""mcuplan plan"""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mcuplan
from mcuplan.cli.options import INPUT, OUTPUT, chip_option, shared_options, target_option
from mcuplan.files import refuse_overwriting, write_files
from mcuplan.options import Options

if TYPE_CHECKING:
    from mcuplan.memory import Problem, Solution

_FOR_BUFFERS = ("target", "ram_limit", "planner", "effort", "pools")


@click.command("plan")
@click.argument("file", type=INPUT)
@chip_option
@target_option
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", type=OUTPUT, metavar="FILE", help="Write the report as one offline page.")
@click.option("--svg", type=OUTPUT, metavar="FILE", help="Write the map of the arena.")
@click.option("--tracealloc", type=OUTPUT, metavar="FILE", help="Write the plan as ONE's .tracealloc.json.")
@click.option("--layers", is_flag=True, help="List every layer with its kernel, flash and time.")
@click.option("--compare", is_flag=True, help="Set all planners side by side.")
@click.option("-o", "--output", type=OUTPUT, metavar="PLAN.csv", help="For a CSV: write it again, with offsets.")
@shared_options
def plan_command(
    file: Path,
    as_json: bool,
    html: Path | None,
    svg: Path | None,
    tracealloc: Path | None,
    layers: bool,
    compare: bool,
    output: Path | None,
    **options: Any,
) -> None:
    """Show a model's RAM, flash and time, and whether it fits.

    Given a .csv file of bare buffers, it packs those.
    """
    from mcuplan.embedding.limits import with_stored_limits
    from mcuplan.memory.table import format_solution
    from mcuplan.memory.trace import format_trace
    from mcuplan.report import alternatives, answer, data, page, text

    chosen = Options(**options)
    refuse_overwriting(html, svg, tracealloc, output)
    refusal = None
    if file.suffix.lower() == ".csv":
        if html or svg or layers:
            raise click.UsageError("--html, --svg and --layers need a model")
        problem, solution = _pack(file, chosen)
        report = data.describe_packing(problem, solution)
    else:
        if output:
            raise click.UsageError("-o is for a .csv file of buffers; `mcuplan compile` writes a model's C")
        if html or compare or not as_json:
            model = mcuplan.load(file)
            plan, report, refusal = answer.answer(model, with_stored_limits(chosen, model), for_chart=html is not None)
        else:
            plan = mcuplan.plan(file, **options)
            report = data.describe(plan)
        problem, solution = plan.problem, plan.solution
    if html or compare:
        report["planners"] = alternatives.bytes_by_planner(problem, chosen.effort, solution)

    writers: list[tuple[Path | None, Callable[[], str]]] = [
        (html, lambda: page.html_page(report)),
        (svg, lambda: page.svg_map(report)),
        (tracealloc, lambda: format_trace(problem, solution)),
        (output, lambda: format_solution(problem, solution)),
    ]
    # Only the page can say that its plan is merely the closest to the limits.
    write_files({path: content() for path, content in writers if path and (path is html or not refusal)})
    if not as_json:
        if layers:
            text.show(text.layer_table(report), "")
        text.show(*text.summary(report))
    if refusal:
        raise refusal
    if as_json:
        click.echo(json.dumps(report, indent=1))


def _pack(file: Path, options: Options) -> "tuple[Problem, Solution]":
    from mcuplan.files.units import parse_size
    from mcuplan.memory import Pool, solve
    from mcuplan.memory.table import read_problem
    from mcuplan.planning import usable_pools

    for_buffers = Options(**{name: getattr(options, name) for name in _FOR_BUFFERS})
    if for_models := [flag for flag in options.flags() if flag not in for_buffers.flags()]:
        raise click.UsageError(f"{for_models[0]} needs a model")
    if options.pools and options.ram_limit:
        raise click.UsageError("bare buffers take --pools or --ram-limit, not both")
    limit = None if options.ram_limit is None else parse_size(options.ram_limit)
    pools = [pool for pool in usable_pools(options) if pool.kind == "workspace"] or [
        Pool("arena", size_hint_bytes=limit)
    ]
    problem = replace(read_problem(file), pools=pools, target=options.target)
    return problem, solve(problem, options.planner, options.effort)
