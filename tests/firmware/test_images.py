"""One firmware under QEMU, whose slot is programmed again and again."""

import hashlib
import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import mcuplan
from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.formats.image import read_image
from mcuplan.shipping.images import image
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.tools import run
from tests.builder import Builder
from tests.firmware.reference import litert_outputs
from tests.interface.programs import DIGITS

OK, NO_IMAGE, FORMAT, DAMAGED, TARGET, ABI, ADDRESS, ARENA, STATE = 0, *range(2, 10)
HERE = Path(__file__).parent
RELEASED = HERE / "released"
"""The loader that release 0.2.0 wrote, and its image of the digit classifier for SLOT."""
SLOT = 0x21800000
END = struct.pack("<3i", -1, 0, 0)
PIXELS = np.random.default_rng(0).integers(-128, 128, (2, 1, 8, 8, 1), np.int8)
POOLS = """
[pools.fast]
is_internal = true
section = ".dtcm"
[pools.near]
kind = "constant"
size_hint_bytes = "1K"
[pools.far]
kind = "constant"
section = ".qspi"
"""


def float_model(folder):
    net = Builder()
    x = net.input((2, 3))
    net.add("EXP", [x], net.like(x))
    net.add("TANH", [x], net.like(x))
    return net.save(folder)


def answers_of(firmware, loader, target, slot, requests, folder):
    """What the firmware writes, when it is built with the loader in this folder and reads these bytes."""
    toolchain = toolchain_for(target, cflags=[f"-DSLOT={slot:#x}u"])
    (folder / "input.bin").write_bytes(b"".join(requests))
    toolchain.compiler.compile(["-Wpedantic", "-Wconversion", loader / "mcuplan_loader.c"], folder / "loader.o")
    toolchain.execute([HERE / firmware, folder / "loader.o", "-I", loader], folder / "firmware.elf", timeout=60)
    return Answers((folder / "output.bin").read_bytes())


class Answers(io.BytesIO):
    def numbers(self, count, dtype="int32"):
        return np.frombuffer(self.read(count * np.dtype(dtype).itemsize), dtype)

    def assert_ran(self, model, *values):
        """Reads what updater.c writes after a load that worked, and returns the number of steps."""
        assert self.numbers(1) == OK
        steps = self.numbers(1)[0]
        for expected in litert_outputs(model, *values):
            assert self.read(len(expected.dtype.name)).decode() == expected.dtype.name
            assert tuple(self.numbers(expected.ndim)) == expected.shape
            np.testing.assert_allclose(self.numbers(expected.size, expected.dtype), expected.ravel(), rtol=1e-6)
        return steps


def request(content, *values):
    """For updater.c, with all the arena and state that it has."""
    return struct.pack("<3i", len(content), 8192, 256) + content + b"".join(each.tobytes() for each in values)


def two_signatures(folder):
    net = Builder()
    for graph, key, addend in [(net, "first", [0.0, 2.0, 1.0]), (net.subgraph(), "second", [3.0, 5.0])]:
        x = graph.input((len(addend),))
        graph.signature(key, {"x": x}, {"y": graph.add("ADD", [x, addend], graph.like(x))})
    return net.save(folder)


def sealed(content):
    """With a checksum that holds."""
    return content[:12] + struct.pack("<I", zlib.crc32(content[16:])) + content[16:]


@pytest.mark.parametrize(
    ("target", "slot", "other_target", "other_abi"),
    [
        ("cortex-m4", SLOT, "cortex-m7", "-mfloat-abi=softfp"),
        ("rv32imafc", 0x82000000, "rv32imac", "-march=rv32imafdc -mabi=ilp32d"),
    ],
)
def test_one_firmware_runs_two_models_and_refuses_the_rest(tmp_path, target, slot, other_target, other_abi):
    floats = float_model(tmp_path)

    def made(model, **options):
        sizes = image(model, tmp_path / "image.bin", **{"address": slot, "target": target} | options)
        return (tmp_path / "image.bin").read_bytes(), sizes

    classifier, sizes = made(DIGITS, loader=tmp_path, max_slice=20_000, rounding="litert")
    exponential, _ = made(floats, self_test=True, rounding="litert")
    middle = len(classifier) // 2
    refused = [
        (b"", NO_IMAGE),
        (classifier[:middle], DAMAGED),
        (classifier[:middle] + bytes([classifier[middle] ^ 1]) + classifier[middle + 1 :], DAMAGED),
        (classifier[:56] + bytes(4) + classifier[60:], DAMAGED),  # It claims to need no arena.
        (sealed(classifier[:8] + struct.pack("<I", 1 << 30) + classifier[12:]), DAMAGED),
        (classifier[:4] + struct.pack("<I", 2) + classifier[8:], FORMAT),
        (made(floats, target=other_target)[0], TARGET),
        (made(floats, cflags=other_abi.split())[0], ABI),
        (made(floats, address=slot + 1024)[0], ADDRESS),
    ]
    numbers = np.float32([[0, 1, -2], [0.3, 1000, -1000]])
    exact = struct.pack("<2i", sizes.arena_bytes, sizes.state_bytes)
    requests = [
        struct.pack("<i", len(classifier)) + exact + classifier + PIXELS[0].tobytes(),
        *(struct.pack("<i", len(content)) + exact + content for content, _ in refused),
        struct.pack("<3i", len(classifier), sizes.arena_bytes - 1, sizes.state_bytes) + classifier,
        struct.pack("<3i", len(classifier), sizes.arena_bytes, sizes.state_bytes - 1) + classifier,
        request(exponential, numbers),
        END,
    ]
    answers = answers_of("updater.c", tmp_path, target, slot, requests, tmp_path)
    assert answers.assert_ran(DIGITS, PIXELS[0]) > 1
    assert answers.numbers(len(refused) + 2).tolist() == [*(status for _, status in refused), ARENA, STATE]
    assert answers.assert_ran(floats, numbers) == 1
    assert not answers.read()


def test_old_and_new_loaders_take_old_and_new_images(tmp_path):
    """Whatever the options, a firmware that lends nothing gets all of the model's memory from its arena."""
    (tmp_path / "pools.toml").write_text(POOLS)
    contents = [(RELEASED / "digits.bin").read_bytes()]
    for options in [
        {"pools": tmp_path / "pools.toml", "stream_input": True, "self_test": True},
        {"import_inputs": [0], "import_outputs": [0], "memory_manager": "buddy", "image_data": tmp_path / "pools.toml"},
    ]:
        common = {"address": SLOT, "target": "cortex-m4", "rounding": "litert", "loader": tmp_path}
        image(DIGITS, tmp_path / "image.bin", **common, **options)
        contents.append((tmp_path / "image.bin").read_bytes())
    requests = [*(request(content, PIXELS[0]) for content in contents), END]
    for loader in (RELEASED, tmp_path):
        answers = answers_of("updater.c", loader, "cortex-m4", SLOT, requests, tmp_path)
        for _ in contents:
            answers.assert_ran(DIGITS, PIXELS[0])
    released = read_image(RELEASED / "digits.bin")
    assert (released.arena_bytes, released.stack_bytes) == (2208, None)
    assert released.model_sha256 == hashlib.sha256(DIGITS.read_bytes()).hexdigest()


def test_firmware_lends_pools_and_buffers_pushes_rows_and_chooses_signatures(tmp_path):
    (tmp_path / "pools.toml").write_text(POOLS)
    (tmp_path / "labels.txt").write_text("zero\none\n")
    common = {"address": SLOT, "target": "cortex-m4", "rounding": "litert", "loader": tmp_path}
    own = {"image_version": 2026, "image_data": tmp_path / "labels.txt", "max_slice": 30_000}
    ports = {"pools": tmp_path / "pools.toml", "stream_input": True, "import_outputs": [0]}
    camera = image(DIGITS, tmp_path / "image.bin", **common, **own, **ports)
    both = image(two_signatures(tmp_path), tmp_path / "image.bin", signature=["first", "second"], **common)
    requests = [struct.pack("<I", camera.bytes), camera.content, PIXELS.tobytes(), struct.pack("<I", both.bytes)]
    requests += [both.content, np.float32([1, 2, 10, 20, 30]).tobytes()]
    answers = answers_of("lender.c", tmp_path, "cortex-m4", SLOT, requests, tmp_path)
    for pixels in PIXELS:
        assert answers.read(10) == litert_outputs(DIGITS, pixels)[0].tobytes()
    assert (answers.numbers(1), answers.read(10)) == (2026, b"zero\none\n\0")
    assert answers.numbers(5, "float32").tolist() == [4, 7, 10, 22, 31]


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "rv32imc"])
def test_the_stated_stack_is_no_less_than_a_run_takes(tmp_path, target):
    (measured,) = mcuplan.verify(DIGITS, target=target, checked=False, cycles=False, samples=1).to_json()["targets"]
    stated = image(DIGITS, tmp_path / "image.bin", address=0x8000, target=target).stack_bytes
    assert measured["stack_bytes"] <= stated < 2 * measured["stack_bytes"]


def test_intel_hex_holds_the_same_bytes_at_the_slots_address(tmp_path):
    for name in ("image.bin", "image.hex"):
        image(float_model(tmp_path), tmp_path / name, address=0x0807FF00, target="cortex-m3")
    run(["arm-none-eabi-objcopy", "-I", "ihex", "-O", "binary", "image.hex", "converted.bin"], tmp_path)
    assert (tmp_path / "converted.bin").read_bytes() == (tmp_path / "image.bin").read_bytes()
    assert "0807ff00" in run(["arm-none-eabi-objdump", "-h", "-b", "ihex", "image.hex"], tmp_path)
    assert read_image(tmp_path / "image.hex") == read_image(tmp_path / "image.bin")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "portable"}, UsageError, "needs a --target other than portable"),
        ({"target": "xtensa"}, UsageError, "only for a stand-in core"),
        ({"address": "0x1002"}, UsageError, "a multiple of 4"),
        ({"address": "flash"}, UsageError, "--address"),
        ({"image_version": -1}, UsageError, "a number of 32 bits"),
        ({"slot_size": 100}, DoesNotFitError, "its slot has 100"),
        ({"cflags": ["--coverage", "-w"]}, UsageError, "cannot have static variables"),
        ({"cflags": ["-Wl,--no-such-flag"]}, UsageError, "could not be built"),
    ],
)
def test_no_image_is_written_that_could_not_work(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        image(float_model(tmp_path), tmp_path / "image.bin", **{"address": 0x8000, "target": "cortex-m3"} | options)
    assert not (tmp_path / "image.bin").exists()


@pytest.fixture
def with_own_code(tmp_path):
    """Makes an image of a model whose one operator is the function `own` of this C source."""
    net = Builder()
    x = net.input((4,))
    net.add("Own", [x], net.like(x))
    options = {"address": SLOT, "target": "cortex-m4", "custom": {"Own": "own"}, "link": [tmp_path / "own.c"]}

    def made(source, output="image.bin", **more):
        (tmp_path / "own.c").write_text(source)
        return image(net.save(tmp_path), tmp_path / output, **options, **more)

    return made


def test_sections_of_the_users_own_stay_in_the_image(tmp_path, with_own_code):
    """exp(1000) overflows, which makes newlib store to errno."""
    source = """#include <math.h>
        __attribute__((section(".tables"))) const float addends[] = {1, 2, 3, 4};
        __attribute__((section(".ramfunc"))) int own(const float *const inputs[], float *const outputs[])
        {
            for (int i = 0; i < 4; i++) outputs[0][i] = expf(inputs[0][i]) + *(const volatile float *)&addends[i];
            return 0;
        }"""
    flags = ["-Wl,--build-id", '-DDIGITS_WEIGHTS_SECTION=__attribute__((section(".weights")))']
    own = with_own_code(source, cflags=flags, loader=tmp_path)
    digits = image(DIGITS, tmp_path / "digits.bin", address=SLOT, target="cortex-m4", rounding="litert", cflags=flags)
    requests = [request(digits.content, PIXELS[0]), request(own.content, np.float32([0, 0, -1000, 1000])), END]
    answers = answers_of("updater.c", tmp_path, "cortex-m4", SLOT, requests, tmp_path)
    answers.assert_ran(DIGITS, PIXELS[0])
    assert answers.read()[-16:] == np.float32([2, 3, 3, np.inf]).tobytes()


@pytest.mark.parametrize("attribute", ["", '__attribute__((section(".noinit")))'])
def test_a_custom_operator_may_not_have_variables(with_own_code, attribute):
    with pytest.raises(UsageError, match="cannot have static variables, such as calls"):
        with_own_code(f"{attribute} int calls; int own(void) {{ return calls++; }}")


def test_the_stack_of_a_custom_operator(with_own_code):
    array = "int own(const int *sizes) {{ volatile char bytes[{}]; bytes[*sizes] = 1; return bytes[0]; }}"
    assert 5000 < with_own_code(array.format(5000)).stack_bytes < 5500
    assert with_own_code(array.format("*sizes + 1")).stack_bytes is None
    recursive = "int own(const int *p) { volatile int kept = *p; return kept ? own(p + 1) * own(p + 2) + kept : 1; }"
    assert with_own_code(recursive).stack_bytes is None


@pytest.mark.parametrize("output", ["own.c", "net.tflite", "labels.txt", "pools.toml", "mcuplan_loader.c"])
def test_an_image_replaces_no_other_file_of_its_command(tmp_path, with_own_code, output):
    (tmp_path / "labels.txt").write_text("labels")
    (tmp_path / "pools.toml").write_text(POOLS)
    with pytest.raises(UsageError, match="would overwrite"):
        with_own_code("", output, image_data=tmp_path / "labels.txt", pools=tmp_path / "pools.toml", loader=tmp_path)
