"""The facts, the toolchain and the targets of RISC-V."""

from mcuplan.targets import Architecture, Backend, Board, Feature, InstructionSet, Target, register_backend

# The kernels use all 32 registers, of which RV32E has half.
_GUARD = "defined(__riscv_mul) && __riscv_xlen == 32 && !defined(__riscv_32e)"


@register_backend
class RiscV(Backend):
    instruction_set = InstructionSet.RISCV
    argument_registers = 8
    refetched_soft_floats = 0.5
    block_copy = "portable/copying.copy_block"
    block_move = "portable/copying.copy_words_or_bytes"
    block_fill = "riscv/copying.fill_block"
    inline_copies = tuple(range(1, 16))
    package_formats = ("arduino", "zephyr", "esp-idf")
    architecture = Architecture(
        name="riscv",
        prefix="riscv64-unknown-elf-",
        gcc_remedy="install the RISC-V GNU toolchain (Debian: gcc-riscv64-unknown-elf)",
        gcc_flags="--specs=picolibc.specs",
        # GNU ld 2.40 crashes on the relocations that clang gives DWARF 5.
        clang_flags="--target=riscv32-unknown-elf -fdebug-default-version=4",
        superseded_flags={},
        libc="picolibc",
        libc_file="picolibc.specs",
        libc_remedy="install it for RISC-V (Debian: picolibc-riscv64-unknown-elf)",
        qemu="qemu-system-riscv32",
        qemu_remedy="install QEMU (Debian: qemu-system-misc)",
        qemu_flags="-icount shift=0 -bios none",
        startup="riscv.c",
        restrictions={},
        hard_float_abi="defined(__riscv_float_abi_single) || defined(__riscv_float_abi_double)",
        single_fpu="defined(__riscv_flen)",
        double_fpu="defined(__riscv_flen) && __riscv_flen >= 64",
    )

    @classmethod
    def targets(cls) -> list[Target]:
        """QEMU runs each on a named core, because its switches for single extensions differ between versions."""
        rv32imc = Target(
            name="rv32imc",
            instruction_set=cls.instruction_set,
            features=frozenset({Feature.DIVIDE}),
            guard=_GUARD,
            recognised_by=f"{_GUARD} && !defined(__riscv_atomic) && !defined(__riscv_flen)",
            flags="-march=rv32imc -mabi=ilp32",
            timings="cv32e40p",
            board=Board("riscv", "virt", "virt.ld", cpu="lowrisc-ibex"),
        )
        rv32imac = Target(
            name="rv32imac",
            instruction_set=cls.instruction_set,
            features=rv32imc.features,
            guard=_GUARD,
            recognised_by=f"{_GUARD} && defined(__riscv_atomic) && !defined(__riscv_flen)",
            flags="-march=rv32imac -mabi=ilp32",
            timings="cv32e40p",
            board=Board("riscv", "virt", "virt.ld", cpu="sifive-e31"),
        )
        rv32imafc = Target(
            name="rv32imafc",
            instruction_set=cls.instruction_set,
            features=rv32imc.features | {Feature.FPU},
            guard=f"{_GUARD} && defined(__riscv_flen)",
            recognised_by=f"{_GUARD} && defined(__riscv_flen)",
            flags="-march=rv32imafc -mabi=ilp32f",
            timings="cv32e40p",
            board=Board("riscv", "virt", "virt.ld", cpu="sifive-e34"),
        )
        return [rv32imc, rv32imac, rv32imafc]
