"""Cortex-M0, M0+ and M23."""
