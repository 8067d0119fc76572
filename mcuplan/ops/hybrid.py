"""Float activations with int8 weights. As in LiteRT, each image is quantised to its own range at run time."""

from collections.abc import Iterator

from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization


def quantizing_layers(source: Tensor, problem: Contraction) -> Iterator[Candidate]:
    """Fill the problem's input and its ranges from the float tensor, which is not needed after that."""
    assert isinstance(problem.stage, Dequantization)
    ranges, asymmetric = problem.stage.input_ranges, problem.stage.is_asymmetric
    images, rows = problem.geometry.batch, problem.geometry.y.input
    size = source.count // images
    compared = source.count * (1 if asymmetric else 0.7)
    finding = {"step": 11 * compared + images * (3000 if asymmetric else 50), "float_operation": 1.5 * compared}
    yield Candidate(
        Code("hybrid.find_ranges", asymmetric=asymmetric),
        {"input": Read(source, "rows"), "ranges": Write(ranges, "rows"), "images": RowCount(), "count": size},
        rows=images,
        cost=Cost(work=finding, code_bytes=3000 if asymmetric else 150),
    )
    arguments: dict[str, Argument] = {"input": Read(source, "rows"), "output": Write(problem.input, "rows")}
    if images > 1:
        code, rows = Code("hybrid.quantize_images", asymmetric=asymmetric), images
        arguments |= {"ranges": Read(ranges, "rows"), "images": RowCount(), "count": size}
    else:
        code = Code("hybrid.quantize", asymmetric=asymmetric)
        arguments |= {"range": Read(ranges), "count": RowCount(size // rows)}
    converting = {"step": 16 * source.count, "float_operation": 4 * source.count}
    yield Candidate(code, arguments, rows=rows, cost=Cost(work=converting, code_bytes=150))
