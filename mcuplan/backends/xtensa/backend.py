"""The facts, the toolchain and the target of Xtensa. The code is C that all of Espressif's Xtensa cores run."""

from mcuplan.targets import Architecture, Backend, Board, Target, register_backend


@register_backend
class Xtensa(Backend):
    instruction_set = "xtensa"
    argument_registers = 6
    has_long_multiply = False  # The ESP8266 has none, and the others lose little.
    refetched_soft_floats = 1
    package_formats = ("arduino", "zephyr", "esp-idf")
    architecture = Architecture(
        name="xtensa",
        prefix="xtensa-lx106-elf-",
        gcc_remedy="install gcc for the ESP8266 (Debian: gcc-xtensa-lx106)",
        # Constants lie beside the functions that load them, since a load reaches back only 256 KiB. GNU ld 2.40
        # crashes when it relaxes a program that has none.
        gcc_flags="-mlongcalls -mtext-section-literals -Wl,--no-relax",
        clang_flags="--target=xtensa",
        superseded_flags={},
        libc="picolibc",
        libc_file="libc.a",
        libc_remedy="install it for the ESP8266 (Debian: picolibc-xtensa-lx106-elf)",
        qemu="qemu-system-xtensa",
        qemu_remedy="install QEMU (Debian: qemu-system-misc)",
        qemu_flags="-icount shift=5",
        startup="xtensa.c",
        restrictions={},
        is_for_stand_in=True,
    )

    @classmethod
    def targets(cls) -> list[Target]:
        stand_in = "the ESP8266's core, which has no FPU and no divider"
        return [
            Target(
                name="xtensa",
                instruction_set=cls.instruction_set,
                guard="defined(__XTENSA__)",
                recognised_by="defined(__XTENSA__)",
                timings="lx106",
                board=Board("xtensa", "sim", "xtensa-sim.ld", cpu="lx106", stand_in=stand_in),
            )
        ]

    @property
    def has_soft_floats(self) -> bool:
        """The ESP32 and the S3 have an FPU, and the others do not."""
        return False
