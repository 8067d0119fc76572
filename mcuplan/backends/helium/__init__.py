"""Arm's vector extension: Cortex-M55 and M85."""
