"""Opens the user's samples. Behind a front end, they become the windows of features that the device will compute."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.formats.samples import Arrays, SampleFile, Samples
from mcuplan.ir.graph import Array
from mcuplan.options import Options
from mcuplan.passes.derived import to_file_form
from mcuplan.planning import make_plan
from mcuplan.plans import Plan
from mcuplan.verification.front_end import converted_rows, plan_alone
from mcuplan.verification.hops import answers_by_stream, windows_of
from mcuplan.verification.running import execute
from mcuplan.verification.samples import fed_inputs, intake_of, pick


class OpenedSamples(NamedTuple):
    samples: Samples
    file: SampleFile


@dataclass(frozen=True)
class SampleSource:
    float_plan: Plan
    """Of the model as its file has it, for the host."""
    options: Options
    """The user's."""

    def open(self, source: Arrays) -> OpenedSamples:
        signal = {name: getattr(self.options, name) for name in ("front_end", "step", "hop", "rate", "pixel_range")}
        options = replace(self.float_plan.options, **signal)
        plan = (
            make_plan(self.float_plan.model, options)
            if options.front_end
            else replace(self.float_plan, options=options)
        )
        file = SampleFile(source, intake_of(plan))
        samples = pick(file, plan, "input")
        return OpenedSamples(_windows(plan, samples) if plan.front_end else samples, file)


def _windows(plan: Plan, blocks: Samples) -> Samples:
    """They overlap, so only the rows are held, and each window is cut out as it is read."""
    if len(fed_inputs(plan)) > 1:
        raise UsageError("with --front-end, the samples can feed only input 0, but the model has more inputs")
    count, window = sum(answers_by_stream(plan, blocks)), plan.whole_inputs[0]
    alone = plan_alone(plan)
    outputs = np.split(execute(alone, blocks)[0], list(itertools.accumulate(answers_by_stream(alone, blocks)[:-1])))
    streams = [converted_rows(plan, window, rows, len(rows) + alone.answers.first) for rows in outputs]

    def read(size: int) -> Iterator[list[Array]]:
        windows = (each for stream in streams for each in windows_of(plan, window, stream, plan.answers.first))
        while batch := list(itertools.islice(windows, size)):
            yield [to_file_form(window, np.stack(batch))]

    return Samples(count, read, blocks.notes)
