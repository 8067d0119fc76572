"""Writes the PyTorch files of this folder. Their weights are random.

pip install torch onnx onnxscript onnxruntime; python from_torch.py
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).parent


class Mobile(nn.Module):
    """A stem, and an inverted residual block with a squeeze-and-excite gate."""

    shape = (1, 3, 12, 12)

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(3, 1, 1))
        self.wide = nn.Sequential(nn.Conv2d(8, 12, 1), nn.Hardswish(), nn.Conv2d(12, 12, 3, 1, 1, groups=12), nn.SiLU())
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(12, 12, 1), nn.Hardsigmoid())
        self.narrow = nn.Conv2d(12, 8, 1)
        self.head = nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(72, 5), nn.Softmax(-1))

    def forward(self, x):
        x = self.stem(x)
        wide = self.wide(x)
        return self.head(functional.relu(x + self.narrow(wide * self.gate(wide))))


class Unet(nn.Module):
    shape = (1, 4, 8, 8)

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(4, 4, 3, 2, 1, padding_mode="reflect"), nn.PReLU(4), nn.BatchNorm2d(4))
        self.up = nn.Sequential(nn.ConvTranspose2d(4, 4, 3, 2, 1, 1), nn.GroupNorm(2, 4), nn.LeakyReLU())
        self.shuffle = nn.Sequential(nn.Conv2d(4, 8, 1), nn.PixelShuffle(2), nn.InstanceNorm2d(2, affine=True))
        self.last = nn.Conv2d(18, 2, 3, padding=2, dilation=2, groups=2)

    def forward(self, x):
        small = self.down(x)
        larger = [functional.interpolate(small, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")]
        return self.last(torch.cat([x, self.up(small), self.shuffle(small), *larger], 1))


class Recurrent(nn.Module):
    shape = (1, 3, 12)

    def __init__(self):
        super().__init__()
        self.front = nn.Conv1d(3, 4, 3, 2)
        self.lstm = nn.LSTM(4, 3, num_layers=2, bidirectional=True, batch_first=True)
        self.rnn = nn.RNN(6, 4, nonlinearity="relu", batch_first=True)
        self.gru = nn.GRU(4, 5, batch_first=True)

    def forward(self, x):
        x, (_, cell) = self.lstm(self.front(x).transpose(1, 2))
        return self.gru(self.rnn(x)[0])[0][:, -1], cell


class Attention(nn.Module):
    shape = (1, 6, 8)

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", batch_first=True, norm_first=True)

    def forward(self, x):
        return self.layer(x, torch.triu(torch.full((6, 6), -torch.inf), 1)).mean(1)


class Audio(nn.Module):
    shape = (1, 64)

    def __init__(self):
        super().__init__()
        self.bands, self.time = nn.Linear(9, 4), nn.Conv1d(4, 4, 3)

    def forward(self, x):
        spectrum = torch.stft(x, 16, 8, window=torch.hann_window(16), return_complex=True)
        bands = self.bands(torch.log(spectrum.abs() + 1).transpose(1, 2)).transpose(1, 2)
        return self.time(functional.pad(bands, (2, 0)))


def export(cls, name, **options):
    torch.manual_seed(0)
    model, path = cls(), FOLDER / f"{name}.onnx"
    for _ in range(3):
        model(torch.randn(4, *cls.shape[1:]))  # This gives batch normalisation statistics of its own.
    torch.onnx.export(model.eval(), (torch.zeros(cls.shape),), path, input_names=["x"], **options)
    proto = onnx.load(path, load_external_data=False)
    for node in proto.graph.node:  # These hold stack traces, with the paths of the machine.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    path.write_bytes(proto.SerializeToString())


def quantize(name, **options):
    class Samples(quantization.CalibrationDataReader):
        values = iter(np.random.default_rng(0).uniform(-3, 3, (50, *Mobile.shape)).astype(np.float32))

        def get_next(self):
            return next(({"x": value} for value in self.values), None)

    quantization.quantize_static(FOLDER / "mobile_script.onnx", FOLDER / f"{name}.onnx", Samples(), **options)


if __name__ == "__main__":
    export(Mobile, "mobile_dynamo")
    for cls in Unet, Recurrent, Audio:
        export(cls, f"{cls.__name__.lower()}_dynamo", external_data=False)
    export(Attention, "attention_dynamo", external_data=False, opset_version=23)
    export(Mobile, "mobile_script", dynamo=False, opset_version=13, dynamic_axes={"x": {0: "batch"}})
    export(Unet, "unet_script", dynamo=False, opset_version=11)
    export(Recurrent, "recurrent_script", dynamo=False, opset_version=9)
    export(Attention, "attention_script", dynamo=False, opset_version=14)
    unsigned, operators = quantization.QuantType.QUInt8, quantization.QuantFormat.QOperator
    quantize("mobile_qdq_int8", per_channel=True)
    quantize("mobile_qdq_uint8", activation_type=unsigned, weight_type=unsigned)
    quantize("mobile_qoperator_uint8", quant_format=operators, activation_type=unsigned, per_channel=True)
