"""RISC-V's own copies and fills, at lengths and alignments around those of their loops."""

from tests.kernels.map_layers import Maps, copies
from tests.support import assert_matches_reference


def test_runs_of_words_and_of_bytes():
    net = copies(Maps())
    x = net.given(net.draw((1, 2, 3, 28), "int8"), scale=0.1)
    net.add("GATHER", [x, [2, 0, 1]], net.like(x), axis=2)
    net.add("PAD", [x, [[0, 0], [0, 1], [0, 0], [0, 9]]], net.like(x, shape=(1, 3, 3, 37)))
    assert_matches_reference(net, target="rv32imc")
