"""What the scheduler hands on: the calls that it chose."""

from typing import TypeAlias

from mcuplan.ir.candidate import Candidate

Layer: TypeAlias = Candidate
