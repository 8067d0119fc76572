"""The microkernels of the DSP extension, and of the FPU that comes with it."""

from mcuplan.backends.dsp.compact import DspCompactConvolution, DspCompactDepthwise
from mcuplan.backends.dsp.convolution import DspConvolution, DspDense
from mcuplan.backends.dsp.dense_int4 import DspDenseInt4
from mcuplan.backends.dsp.depthwise import DspDepthwiseStrips, DspStrips
from mcuplan.backends.dsp.depthwise_pixels import DspDepthwisePixels
from mcuplan.backends.dsp.elementwise import DspAdd, DspMultiply
from mcuplan.backends.dsp.float_sums import FpuTiles
from mcuplan.backends.dsp.other_types import OnInt8Product
from mcuplan.backends.dsp.pooling import DspPooling
from mcuplan.backends.dsp.sums import DspTiles
from mcuplan.backends.dsp.winograd import DspWinograd
from mcuplan.backends.thumb2 import kernels as thumb2

TABLE = thumb2.TABLE.extended(
    *(DspConvolution, DspWinograd, DspDense, DspDenseInt4, OnInt8Product, DspTiles, FpuTiles, DspCompactConvolution),
    *(DspStrips, DspDepthwiseStrips, DspDepthwisePixels, DspCompactDepthwise, DspPooling),
    *(DspAdd, DspMultiply),
)
