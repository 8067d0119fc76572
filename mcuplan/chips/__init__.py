"""Chips: a core, a clock, and memories with their sizes and timing."""
