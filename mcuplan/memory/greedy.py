"""The one-pass planners of other runtimes, which differ only in the order of buffers and the gap that each takes."""

from mcuplan.memory.placement import Placement, Placer, on_top, smallest_gap


def wic(placer: Placer) -> Placement:
    """onert places the largest first, then the earliest, each in the lowest gap."""
    return placer.place(sorted(placer.by_start, key=lambda index: -placer.sizes[index]))


def tflm(placer: Placer) -> Placement:
    """TensorFlow Lite Micro places the largest first, then the last listed, each in the lowest gap."""
    return placer.place(sorted(placer.indices, key=lambda index: (-placer.sizes[index], -index)))


def circle(placer: Placer) -> Placement:
    """circle-execution-plan places what lives throughout, then the largest, each in the smallest gap."""
    start = min((buffer.lower for buffer in placer.buffers), default=0)
    end = max((buffer.upper for buffer in placer.buffers), default=0)

    def rank(index: int) -> tuple[bool, int]:
        buffer = placer.buffers[index]
        return (False, 0) if (buffer.lower, buffer.upper) == (start, end) else (True, -buffer.size)

    return placer.place(sorted(placer.by_start, key=rank), smallest_gap)


def by_size(placer: Placer) -> Placement:
    """TVM's greedy_by_size places the largest first, each above all that it conflicts with."""
    return placer.place(size_order(placer), on_top)


def by_conflicts(placer: Placer) -> Placement:
    """TVM's greedy_by_conflicts places the one with most conflicts first, each above all of them."""
    return placer.place(sorted(size_order(placer), key=lambda index: -len(placer.conflicts[index])), on_top)


def size_order(placer: Placer) -> list[int]:
    """The largest first. As in TVM, ties go to the buffer with more conflicts, and then to the later name."""

    def rank(index: int) -> tuple[int, int, str]:
        return placer.sizes[index], len(placer.conflicts[index]), placer.buffers[index].name

    return sorted(placer.indices, key=rank, reverse=True)
