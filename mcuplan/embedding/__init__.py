"""Writes a plan of a model's own, whole tensors into a copy of it, for an interpreter to follow."""

from pathlib import Path

from mcuplan.embedding.circle import CirclePlan
from mcuplan.embedding.metadata import with_metadata
from mcuplan.embedding.tflm import TflmPlan
from mcuplan.errors import UsageError, naming
from mcuplan.formats import load
from mcuplan.ir.graph import Model
from mcuplan.limits import ARENA_BYTES, require
from mcuplan.memory import Solution, solve
from mcuplan.options import Effort


def embed(model: Model | Path | str, *, planner: str = "best", effort: Effort = "normal") -> bytes:
    """The model's file with its plan as metadata. An earlier plan in it is replaced."""
    return plan_and_embed(load(model), planner, effort)[1]


def plan_and_embed(model: Model, planner: str, effort: Effort) -> tuple[Solution, bytes]:
    with naming(model.path):
        if model.format == "onnx":
            raise UsageError("only a .tflite or .circle file can carry a plan, since no ONNX runtime reads one")
        plan = CirclePlan(model) if model.format == "circle" else TflmPlan(model)
        solution = solve(plan.problem, planner, effort)
        require("the size of the arena", sum(solution.sizes.values()), ARENA_BYTES)
        return solution, with_metadata(model.content, plan.metadata_name, plan.words(solution))
