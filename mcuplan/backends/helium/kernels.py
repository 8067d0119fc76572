"""The microkernels of Helium."""

from mcuplan.backends.dsp import kernels as dsp
from mcuplan.backends.helium.depthwise import HeliumDepthwise
from mcuplan.backends.helium.elementary import HeliumElementary, HeliumHardSwish
from mcuplan.backends.helium.exponential import HeliumFloatSigmoid, HeliumFloatSoftmax
from mcuplan.backends.helium.float_convolution import FloatConvolution
from mcuplan.backends.helium.float_depthwise import FloatDepthwise
from mcuplan.backends.helium.float_maps import HeliumConversion
from mcuplan.backends.helium.float_pooling import FloatPool
from mcuplan.backends.helium.float_reduction import FloatGlobalPool, FloatReduction
from mcuplan.backends.helium.hybrid import HybridConvolution
from mcuplan.backends.helium.integer_convolution import IntegerConvolution
from mcuplan.backends.helium.linear_add import LinearAdd
from mcuplan.backends.helium.long_sums import LongSums
from mcuplan.backends.helium.lstm import HeliumLstm
from mcuplan.backends.helium.maps import HeliumLookUp
from mcuplan.backends.helium.pooling import GlobalPool, WindowedPool
from mcuplan.backends.helium.position import HeliumPosition
from mcuplan.backends.helium.reduction import HeliumSum
from mcuplan.backends.helium.rescaled import HeliumRescaled
from mcuplan.backends.helium.resizing import HeliumInterpolation
from mcuplan.backends.helium.sigmoid import HeliumSigmoid
from mcuplan.backends.helium.softmax import HeliumInt16Softmax, HeliumSoftmax
from mcuplan.backends.helium.svdf import HeliumSvdf
from mcuplan.backends.helium.unpacked import UnpackedFloats, UnpackedMatrices

TABLE = dsp.TABLE.extended(
    *(IntegerConvolution, LongSums, HybridConvolution, FloatConvolution, UnpackedMatrices, UnpackedFloats),
    *(HeliumDepthwise, FloatDepthwise, WindowedPool, FloatPool, HeliumInterpolation),
    *(LinearAdd, HeliumRescaled, HeliumLookUp, HeliumSigmoid, HeliumElementary, HeliumHardSwish),
    *(HeliumConversion, HeliumFloatSigmoid, HeliumSoftmax, HeliumInt16Softmax, HeliumFloatSoftmax),
    *(HeliumSum, FloatReduction, HeliumPosition, GlobalPool, FloatGlobalPool, HeliumLstm, HeliumSvdf),
)
