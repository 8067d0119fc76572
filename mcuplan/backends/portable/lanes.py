"""The inner loop of a convolution, in which one multiplication serves two pixels.

A lane is one word for each tap. It holds the inputs of two pixels, as first + second * 2**16, or those of the odd one
out. A step is two taps. After a step, plus LIFT, neither half of the word has overflowed. So the whole word is added to
the first pixel's sum and its upper half to the second's, which is taken out of the first one's at the end.
"""

from dataclasses import dataclass

LIFT = 0x7F80
"""Added to a sum of two products, which lies from -32512 to 32768, so that it fits 16 bits without a sign."""

_LANES = {
    1: ((0,),),
    2: ((0, 1),),
    3: ((0, 1), (2,)),
    4: ((0, 1), (2, 3)),
    5: ((0, 1), (2,), (3, 4)),  # With the odd one in the middle, a step loads as two groups of three words.
    6: ((0, 1), (2, 3), (4, 5)),
}


@dataclass(frozen=True)
class LaneTile:
    """The sums of a tile of pixels by `channels` filters at a time, over so many steps."""

    pixels: int
    channels: int
    steps: int

    def name(self, filters: int) -> str:
        return f"multiply_{self.pixels}x{2 * self.steps}_by_{filters}_filters"

    @property
    def lanes(self) -> tuple[tuple[int, ...], ...]:
        """The pixels in each lane."""
        return _LANES[self.pixels]

    @property
    def words(self) -> int:
        """In scratch. Each step has both words of its first lane, then those of its second, and so on."""
        return 2 * self.steps * len(self.lanes)

    @property
    def lift(self) -> int:
        """For both halves of a word."""
        return LIFT * 0x10001

    @property
    def total_lift(self) -> int:
        """By how much each sum ends up too large."""
        return LIFT * self.steps
