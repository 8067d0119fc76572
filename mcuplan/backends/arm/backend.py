"""The toolchain and the packages of every Cortex-M."""

from mcuplan.targets import Architecture, Backend, Restriction

CORTEX_M = "defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'"

_RESERVED_R9 = Restriction(
    flag="-ffixed-r9",
    flags=r"-ffixed-(r9|sb|v6)|-msingle-pic-base|-mno-pic-data-is-text-relative|-mpic-register=(r9|sb|v6)|-frwpi|-mfdpic",
    condition="defined(__thumb__) && (defined(__ARM_RWPI) || defined(__PIC__))",
    # r9 as the destination, as the second of two destinations, or in a list of registers.
    breach=r"\t(?!str|cmp|cmn|tst|teq)\S+\tr9\b|\t(ldrd|[su]m(ul|la|aa)l|vmov)\S*\t\w+, r9\b|\{.*\br9\b",
)
_ALIGNED_ACCESS = Restriction(
    flag="-mno-unaligned-access",
    flags="-mno-unaligned-access",
    # Before version 19, clang leaves this macro undefined by default, so there it shows nothing.
    condition="defined(__thumb2__) && !defined(__ARM_FEATURE_UNALIGNED)"
    " && !(defined(__clang__) && __clang_major__ < 19)",
)


class CortexM(Backend):
    package_formats = ("arduino", "zephyr", "cmsis-pack")
    system_headers = ("arm_acle", "arm_mve")
    architecture = Architecture(
        name="arm",
        prefix="arm-none-eabi-",
        gcc_remedy="install the Arm GNU Toolchain (Debian: gcc-arm-none-eabi)",
        gcc_flags="-mthumb",
        clang_flags="--target=arm-none-eabi -fshort-enums",
        superseded_flags={"-mcpu": "-march"},
        libc="newlib",
        libc_file="libc.a",
        libc_remedy="install it for arm-none-eabi (Debian: libnewlib-arm-none-eabi)",
        qemu="qemu-system-arm",
        qemu_remedy="install QEMU (Debian: qemu-system-arm)",
        qemu_flags="-icount shift=7",
        startup="cortex_m.c",
        restrictions={"reserve_r9": _RESERVED_R9, "aligned_access": _ALIGNED_ACCESS},
        hard_float_abi="defined(__ARM_PCS_VFP)",
        single_fpu="defined(__ARM_FP)",
        double_fpu="defined(__ARM_FP) && (__ARM_FP & 8)",
    )

    @property
    def core(self) -> str:
        """As Arm writes it, such as "Cortex-M0+"."""
        return "-".join(self.target.name.split("-")[:2]).replace("plus", "+").title()

    @property
    def pack_conditions(self) -> list[str]:
        return [f'<require Dcore="{self.core}"/>']
