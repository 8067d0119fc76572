"""Winograd's convolution on pairs of int16, which the DSP extension transforms and multiplies at once."""

from mcuplan.backends.arm.winograd import ThumbWinograd
from mcuplan.ir.arguments import Code
from mcuplan.kernels.winograd.driver import Lanes


class DspWinograd(ThumbWinograd):
    @property
    def lanes(self) -> Lanes:
        extend = "uxtb16" if self.problem.input.type == "uint8" else "sxtb16"
        widen = _operation(extend, 1), _operation(extend, 1, rotation=8)
        return Lanes(2, Code("dsp/simd.load_word"), widen, _operation("sadd16", 2), _operation("ssub16", 2))


def _operation(mnemonic: str, inputs: int, rotation: int = 0) -> Code:
    name = f"{mnemonic}_ror{rotation}" if rotation else mnemonic
    return Code("dsp/simd.operation", name=name, mnemonic=mnemonic, inputs=inputs, rotation=rotation)
