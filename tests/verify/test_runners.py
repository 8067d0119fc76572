"""An image file under QEMU's user mode, and a board behind a GDB server, for which QEMU's own server stands in."""

import contextlib
import socket
import struct
import subprocess
import zlib

import numpy as np
import pytest

import mcuplan
from mcuplan.toolchain.tools import Tool
from tests.interface.programs import DIGITS, ROOT
from tests.interface.test_signatures import KEYS
from tests.interface.test_signatures import model as signatures  # noqa: F401 (a fixture)
from tests.support import load
from tests.verify import models
from tests.verify.test_faults import run_operator


@pytest.mark.parametrize(
    ("target", "address", "options"),
    [
        ("cortex-m4", 0x08080000, {"stream_input": True, "max_slice": 20000, "import_outputs": [0], "self_test": True}),
        ("rv32imc", 0x42100000, {"memory_manager": "simple"}),
    ],
)
def test_an_image_runs_at_its_own_address(tmp_path, target, address, options):
    model, path = load(models.classifier()), tmp_path / "net.hex"
    made = mcuplan.image(model, path, target=target, address=address, **options)
    (result,) = mcuplan.verify(model, image=path, checked=False, **options).targets
    assert (result.failures, result.target, result.flash_bytes) == ((), target, made.bytes)


def test_an_image_with_several_signatures(tmp_path, signatures):  # noqa: F811
    mcuplan.image(signatures, tmp_path / "net.bin", target="cortex-m0", address=0x10080000, signature=KEYS)
    assert mcuplan.verify(signatures, image=tmp_path / "net.bin", signature=KEYS, samples=3, checked=False)
    (result,) = mcuplan.verify(signatures, image=tmp_path / "net.bin", signature=KEYS[0], checked=False).targets
    assert "the image has other signatures" in result.failures[0]


def test_it_is_the_file_that_runs(tmp_path):
    """The released image passes, and fails with some of its last weights changed under a checksum that holds."""
    (released,) = (ROOT / "tests" / "firmware" / "released").glob("*.bin")
    assert mcuplan.verify(DIGITS, image=released, checked=False)
    content = bytearray(released.read_bytes())
    content[-3000:-2800] = bytes(200)
    struct.pack_into("<I", content, 12, zlib.crc32(content[16:]))
    (tmp_path / "net.bin").write_bytes(content)
    assert mcuplan.verify(DIGITS, image=tmp_path / "net.bin", checked=False).targets[0].difference
    with pytest.raises(mcuplan.UsageError, match="was made from another file"):
        mcuplan.verify(load(models.doubler()), image=released)


@contextlib.contextmanager
def gdb_server(program, machine):
    """QEMU is handed a socket that listens already, so nothing else can take its port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        device = f"socket,id=gdb,fd={listener.fileno()},server=on,wait=off,nodelay=on"
        flags = [*machine.split(), "-nodefaults", "-display", "none", "-S", "-chardev", device, "-gdb", "chardev:gdb"]
        command = [Tool(program, "install QEMU").require(), *flags]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL) as qemu:
            try:
                yield qemu, f"gdb:127.0.0.1:{listener.getsockname()[1]}"
            finally:
                qemu.kill()


@pytest.fixture
def board():
    """An instruction takes 32 ns and a tick of SysTick 40 ns, so 1,000 instructions are 800 cycles."""
    with gdb_server("qemu-system-arm", "-M mps2-an386 -icount shift=5") as server:
        yield server


def on_board(function, runner, **options):
    return run_operator(function, "", chip="mps2-an386", runner=runner, **options)


def test_a_board_measures_the_run_and_each_operator(board):
    less, more = (on_board(function, board[1]) for function in ("copy_input", "spend"))
    assert less.passed and more.passed and more.cycles and more.instructions is None
    for before, after in [(less, more), (less.operators[1], more.operators[1])]:
        assert after.measured_cycles - before.measured_cycles == pytest.approx(810, abs=20)
    assert more.to_json()["measured_cycles"] == more.measured_cycles
    assert any("MHz and a read of flash waited 0 cycles" in note for note in more.notes)


def test_a_fault_a_hang_and_a_dropped_link_are_messages(board):
    qemu, runner = board
    assert "in CUSTOM (operator 1): processor fault: undefined instruction" in on_board("crash", runner).failures[0]
    assert "did not answer in 3 s" in on_board("hang", runner, timeout=3, checked=False).failures[0]
    assert on_board("copy_input", runner, checked=False).passed

    def unplug(done, total):
        if done:
            qemu.kill()

    with pytest.raises(mcuplan.Error, match="the link to the GDB server was lost"):
        endless = np.zeros((100_000, 4), np.int8)
        mcuplan.run(load(models.doubler()), endless, chip="mps2-an386", runner=runner, progress=unplug)


def test_a_board_with_another_instruction_set_and_a_chip_file(tmp_path):
    memories = '[flash]\nstart = 0x80000000\nsize = "1M"\n[ram]\nstart = 0x80100000\nsize = "64K"\n'
    (tmp_path / "chip.toml").write_text(f'target = "rv32imac"\nclock = "100 MHz"\n{memories}')
    with gdb_server("qemu-system-riscv32", "-M virt -bios none -icount shift=0") as (_, runner):
        values = np.int8([[1, 2, 3, 4], [-5, 6, 7, 8]])
        (doubled,) = mcuplan.run(load(models.doubler()), values, chip=tmp_path / "chip.toml", runner=runner)
    assert np.array_equal(doubled[:, 0], 2 * values)


def test_a_missing_server_or_chip_is_a_message():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It holds the port and does not listen.
        with pytest.raises(mcuplan.UsageError, match=r"no GDB server answers at 127\.0\.0\.1"):
            on_board("copy_input", f"gdb:127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(mcuplan.UsageError, match="needs a --chip"):
        run_operator("copy_input", "cortex-m4", runner="gdb:board:3333")
    with pytest.raises(mcuplan.UsageError, match="takes qemu or gdb:HOST:PORT"):
        on_board("copy_input", "gdb:3333")
