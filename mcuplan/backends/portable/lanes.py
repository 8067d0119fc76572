"""The inner loop of a convolution, in which one multiplication serves two pixels.

A lane is one word for each tap. It holds the inputs of two pixels, as first + second * 2**16, or those of the odd one
out. A step is two taps, and a round is one step or more. After a round, plus LIFT, neither half of the word has
overflowed. So the whole word is added to the first pixel's sum and its upper half to the second's, which is taken out
of the first one's at the end. That holds for one step with any weights, and excess.py makes it hold for longer rounds.
"""

from dataclasses import dataclass

from mcuplan.integers import ceil_div

LIFT = 0x7F80
"""Added to a sum of two products, which lies from -32512 to 32768, so that it fits 16 bits without a sign."""
BOTH_LIFTS = LIFT * 0x10001
"""For both halves of a word."""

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
    round_steps: int = 1
    has_excess: bool = False
    lift = BOTH_LIFTS

    def name(self, filters: int) -> str:
        return f"multiply_{self.pixels}x{2 * self.steps}_by_{filters}_filters"

    @property
    def lanes(self) -> tuple[tuple[int, ...], ...]:
        """The pixels in each lane."""
        return _LANES[self.pixels]

    @property
    def rounds(self) -> int:
        """The last may be shorter."""
        return ceil_div(self.steps, self.round_steps)

    @property
    def words(self) -> int:
        """In scratch. Each step has both words of its first lane, then those of its second, and so on."""
        return 2 * self.steps * len(self.lanes)

    def lift_of(self, steps: int) -> int:
        """By how much each sum is too large after so many steps."""
        return LIFT * ceil_div(steps, self.round_steps)

    @property
    def total_lift(self) -> int:
        return self.lift_of(self.steps)
