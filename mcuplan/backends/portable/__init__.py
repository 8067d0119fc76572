"""Plain C99, for any processor."""
