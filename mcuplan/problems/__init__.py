"""What operators need computed, with no word of how. Operators lower to these, and kernels offer to compute them."""

from mcuplan.problems.arithmetic import Product, Sum
from mcuplan.problems.contraction import Contraction, Matrices, SharedProduct
from mcuplan.problems.elementwise import ElementwiseMap, Formula
from mcuplan.problems.geometry import Axis, Geometry
from mcuplan.problems.pooling import Pooling
from mcuplan.problems.recurrence import (
    FloatCell,
    GruSequence,
    IntegerCell,
    LstmSteps,
    SvdfFactors,
    SvdfStep,
    product_with,
    product_with_tensors,
)
from mcuplan.problems.requantization import Factor, Requantization
from mcuplan.problems.stages import Clamp, Dequantization, DoubleRequantization, OutputStage, RawSums
from mcuplan.problems.vectors import Reduction, VectorMap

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
