"""Asks every kernel for its candidates, and hands the scheduler those that are worth a thought."""

from dataclasses import replace

from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import Candidate, KernelProblem, Refusal
from mcuplan.ir.problems import Contraction
from mcuplan.ir.program import Choice
from mcuplan.kernels.caching import staged_candidates
from mcuplan.kernels.halves import halved_candidates
from mcuplan.kernels.kernel import kernels_for
from mcuplan.kernels.packing import packed_candidates


def offered(problem: KernelProblem, chip: Chip) -> Choice | None:
    candidates, refusals = _offers(problem, chip)
    if isinstance(problem, Contraction) and problem.is_ordinary:
        for wrapped in packed_candidates, halved_candidates, staged_candidates:
            candidates += wrapped(problem, chip, lambda part, chip: _offers(part, chip)[0])
    if not candidates:
        return None
    candidates.sort(key=lambda layer: layer.cost.cycles(layer.rows))
    fastest, *others = (replace(layer, operator=problem.operator) for layer in candidates)
    # Where one candidate cannot work in place, none does. Only saving flash is worth that.
    others = [each for each in others if each.in_place >= fastest.in_place or each.is_packed or chip.saves_flash]
    return Choice([fastest, *(layer for layer in others if _walk(layer) == _walk(fastest))], refusals)


def _offers(problem: KernelProblem, chip: Chip) -> tuple[list[Candidate], list[Refusal]]:
    """The kernels' own candidates, the fastest first, and their refusals."""
    candidates: list[Candidate] = []
    refusals, deference, is_served = [], 0, False
    for kernel in sorted(kernels_for(problem, chip), key=lambda kernel: kernel.deference):
        if kernel.deference > deference and is_served:
            break
        deference, offer = kernel.deference, kernel.offer()
        if isinstance(offer, Refusal):
            refusals.append(offer)
        else:
            candidates += offer
            is_served |= kernel.is_tuned and bool(offer)
    return sorted(candidates, key=lambda layer: layer.cost.cycles(layer.rows)), refusals


def _walk(layer: Candidate) -> object:
    """How a layer goes through its operands. Tensors get their storage before candidates are chosen, by this alone."""
    by_rows = {(operand.tensor, operand.access != "whole") for operand in layer.operands}
    return layer.rows, layer.batch, layer.ordered, by_rows
