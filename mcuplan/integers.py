"""Whole numbers, rounded up."""


def ceil_div(count: int, size: int) -> int:
    """How many parts of this size it takes to cover the count."""
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
