"""Moved to mcuplan.toolchain.tools."""

from mcuplan.toolchain.tools import HOST_CC, Command, Library, RunError, Tool, Wheel, run

__all__ = ["HOST_CC", "Command", "RunError", "Tool", "Wheel", "run"]

ARM_GCC = Tool("arm-none-eabi-gcc", "install the Arm GNU Toolchain (Debian: gcc-arm-none-eabi)")
NEWLIB = Library("newlib", "install it for arm-none-eabi (Debian: libnewlib-arm-none-eabi)", ARM_GCC, "libc.a")
ARM_SIZE = Tool("arm-none-eabi-size", ARM_GCC.remedy)
ARM_QEMU = Tool("qemu-system-arm", "install QEMU (Debian: qemu-system-arm)")
RISCV_GCC = Tool("riscv64-unknown-elf-gcc", "install the RISC-V GNU toolchain (Debian: gcc-riscv64-unknown-elf)")
PICOLIBC = Library(
    "picolibc", "install it for RISC-V (Debian: picolibc-riscv64-unknown-elf)", RISCV_GCC, "picolibc.specs"
)
RISCV_SIZE = Tool("riscv64-unknown-elf-size", RISCV_GCC.remedy)
RISCV_QEMU = Tool("qemu-system-riscv32", "install QEMU (Debian: qemu-system-misc)")
