#!/bin/sh
# Unpacks QEMU 10 and the gcc 14 cross compilers of Debian 13 into the given folder, for `make matrix`.
# It installs nothing. The programs start with their own copy of Debian 13's libraries, so they run on Debian 12.
set -eu

mkdir -p "$1/apt/lists/partial" "$1/apt/cache/archives/partial"
cd "$1"
[ ! -e unpacked ] || exit 0

echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main" >apt/sources.list
: >apt/status # With no package counted as installed, apt fetches every library too.
apt="apt-get -qq -o Dir::Etc::SourceList=$PWD/apt/sources.list -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists=$PWD/apt/lists -o Dir::State::Status=$PWD/apt/status -o Dir::Cache=$PWD/apt/cache
    -o Debug::NoLocking=true -o APT::Sandbox::User=root"
$apt update
$apt install --download-only --no-install-recommends -y qemu-system-arm qemu-system-riscv qemu-user \
    gcc-arm-none-eabi libnewlib-arm-none-eabi gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf
for package in apt/cache/archives/*.deb; do
    dpkg -x "$package" root
done
rm -r apt

usr=$PWD/root/usr
libraries=$(dirname "$(find "$usr/lib" -name libc.so.6)")
loader=$(find "$libraries" -name 'ld-linux*')
# The packages' own scripts would make these links, and picolibc's specs name the folder where it is installed.
ln -s newlib "$usr/lib/arm-none-eabi/lib"
ln -s ../../include/newlib "$usr/lib/arm-none-eabi/include"
find "$usr/lib" -name picolibc.specs -exec sed -i "s|/usr/lib/picolibc|$usr/lib/picolibc|g" {} +
for folder in "$usr"/lib/gcc/riscv64-unknown-elf/*; do
    cp "$usr/lib/picolibc/riscv64-unknown-elf/picolibc.specs" "$folder"
done

mkdir bin
ln -s "$usr"/bin/qemu-* "$usr"/bin/arm-none-eabi-* "$usr"/bin/riscv64-unknown-elf-* bin
# Each program becomes a script that starts it through that loader. gcc finds its other parts from --argv0.
find "$usr/bin" "$usr/lib/gcc" "$usr/libexec/gcc" "$usr"/lib/*/bin -type f -perm -u+x ! -name '*.so*' >programs 2>/dev/null || true
while read -r program; do
    "$loader" --verify "$program" 2>/dev/null || continue
    mv "$program" "$program.real"
    printf '#!/bin/sh\nexec "%s" --library-path "%s" --argv0 "%s" "%s.real" "$@"\n' \
        "$loader" "$libraries" "$program" "$program" >"$program"
    chmod +x "$program"
done <programs
touch unpacked
