"""Float activations with int8 weights. As in LiteRT, each image is quantised to its own range at run time."""

from collections.abc import Iterator

from mcuplan.chips.chip import MARGIN_OF_C, Chip
from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization


def quantizing_layers(source: Tensor, problem: Contraction, chip: Chip) -> Iterator[Candidate]:
    """Fill the problem's input and its ranges from the float tensor, which is not needed after that."""
    assert isinstance(problem.stage, Dequantization)
    ranges, asymmetric = problem.stage.input_ranges, problem.stage.is_asymmetric
    images, rows = problem.geometry.batch, problem.geometry.y.input
    arguments: dict[str, Argument]
    size, searched = source.count // images, source
    most = int(chip.longest_call / MARGIN_OF_C / chip.prices.of(**_converting(1))) if chip.longest_call else size
    if most < size and (part := next((count for count in range(most, 2, -1) if size % count == 0), None)):
        # An image would overrun a time slice. Its range is also that of the least and the largest value of each part.
        rows = size // part
        searched = Tensor(f"extremes of {source.name}", "float32", (images, rows, 2))
        operands: dict[str, Argument] = {"input": Read(source, "rows"), "extremes": Write(searched, "rows")}
        cost = Cost(work=_comparing(source.count), code_bytes=100)
        arguments = {**operands, "parts": RowCount(), "count": part}
        yield Candidate(Code("hybrid.find_extremes"), arguments, rows=images * rows, cost=cost)
    finding = _comparing(searched.count * (1 if asymmetric else 0.7))
    finding["step"] += images * (3000 if asymmetric else 50)
    operands = {"input": Read(searched, "rows"), "ranges": Write(ranges, "rows")}
    yield Candidate(
        Code("hybrid.find_ranges", asymmetric=asymmetric),
        {**operands, "images": RowCount(), "count": searched.count // images},
        rows=images,
        cost=Cost(work=finding, code_bytes=3000 if asymmetric else 150),
    )
    arguments = {"input": Read(source, "rows"), "output": Write(problem.input, "rows")}
    if images > 1:
        code, rows = Code("hybrid.quantize_images", asymmetric=asymmetric), images
        arguments |= {"ranges": Read(ranges, "rows"), "images": RowCount(), "count": size}
    else:
        code = Code("hybrid.quantize", asymmetric=asymmetric)
        arguments |= {"range": Read(ranges), "count": RowCount(size // rows)}
    yield Candidate(code, arguments, rows=rows, cost=Cost(work=_converting(source.count), code_bytes=150))


def _comparing(count: float) -> dict[str, float]:
    return {"step": 15 * count, "float_operation": 1.5 * count}


def _converting(count: int) -> dict[str, float]:
    return {"step": 28 * count, "float_operation": 4 * count}
