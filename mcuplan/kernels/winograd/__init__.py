"""Winograd's convolution in integers, which gives the same sums from fewer multiplications. See docs/winograd.md."""
