"""What operators need computed, with no word of how. Operators lower to these, and kernels offer to compute them."""

from mcuplan.ir.problems.arithmetic import Product, Sum
from mcuplan.ir.problems.contraction import Contraction, Matrices, SharedProduct
from mcuplan.ir.problems.elementwise import ElementwiseMap, Formula
from mcuplan.ir.problems.geometry import Axis, Geometry
from mcuplan.ir.problems.pooling import Pooling
from mcuplan.ir.problems.recurrence import (
    FloatCell,
    GruSequence,
    IntegerCell,
    LstmSteps,
    SvdfFactors,
    SvdfStep,
    product_with,
    product_with_tensors,
)
from mcuplan.ir.problems.requantization import Factor, Requantization
from mcuplan.ir.problems.stages import Clamp, Dequantization, DoubleRequantization, OutputStage, RawSums
from mcuplan.ir.problems.vectors import Reduction, VectorMap

__all__ = [
    "Axis",
    "Clamp",
    "Contraction",
    "Dequantization",
    "DoubleRequantization",
    "ElementwiseMap",
    "Factor",
    "FloatCell",
    "Formula",
    "Geometry",
    "GruSequence",
    "IntegerCell",
    "LstmSteps",
    "Matrices",
    "OutputStage",
    "Pooling",
    "Product",
    "RawSums",
    "Reduction",
    "Requantization",
    "SharedProduct",
    "Sum",
    "SvdfFactors",
    "SvdfStep",
    "VectorMap",
    "product_with",
    "product_with_tensors",
]
