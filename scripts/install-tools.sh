#!/bin/sh
# Installs the programs that `make demo` needs, or with the argument "test" those of `make test`, where they are missing.
set -eu

packages="python3-venv gcc cmake qemu-system-arm qemu-system-misc qemu-user gcc-arm-none-eabi libnewlib-arm-none-eabi
    gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf"
programs="cc qemu-system-arm arm-none-eabi-gcc"
if [ "${1:-}" = test ]; then
    packages="$packages g++ git clang libclang-rt-dev ninja-build chromium arduino-builder cppcheck gcc-avr avr-libc
        verilator make gdb-multiarch gcc-xtensa-lx106 picolibc-xtensa-lx106-elf"
    programs="$programs qemu-system-riscv32 riscv64-unknown-elf-gcc cmake g++ git clang ninja chromium
        arduino-builder cppcheck avr-gcc verilator gdb-multiarch qemu-arm xtensa-lx106-elf-gcc"
fi

missing=""
if command -v apt-get >/dev/null; then
    for package in $packages; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing="$missing $package"
    done
    [ -n "$missing" ] || exit 0
    echo "Installing with apt-get:$missing"
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
else
    for program in $programs; do
        command -v "$program" >/dev/null || missing="$missing $program"
    done
    [ -n "$missing" ] || exit 0
    echo "Please install these with your system's package manager, the cross compilers with a C library:$missing" >&2
    exit 3
fi
