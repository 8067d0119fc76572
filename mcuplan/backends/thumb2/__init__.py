"""Thumb-2 without extensions: Cortex-M3, and M33 without DSP."""
