"""The facts of the back end that assumes nothing about the processor."""

from mcuplan.installation import TEMPLATES
from mcuplan.targets import Backend, InstructionSet, Target, register_backend


@register_backend
class Portable(Backend):
    instruction_set = InstructionSet.PORTABLE

    @classmethod
    def targets(cls) -> list[Target]:
        return [Target(name="portable", instruction_set=cls.instruction_set, timings="portable")]

    @property
    def has_soft_floats(self) -> bool:
        return False

    def templates(self, name: str) -> list[str]:
        """Its code may be built for any core, so it works around the faults of all their compilers."""
        if name != "workarounds":
            return super().templates(name)
        return sorted(path.relative_to(TEMPLATES).as_posix() for path in TEMPLATES.glob(f"backends/*/{name}.c.j2"))
