"""The forms in which a model can arrive: either format, and C source."""

import re
import subprocess
import sys

import pytest

import mcuplan
from tests.builder import Builder
from tests.interface.programs import DIGITS
from tests.support import load

MODEL = DIGITS.read_bytes()


def listed(spell=lambda byte: f"0x{byte:02x}", content=MODEL):
    return ",\n".join(", ".join(map(spell, content[start : start + 12])) for start in range(0, len(content), 12))


def quoted(spell):
    lines = ("".join(map(spell, MODEL[start : start + 20])) for start in range(0, len(MODEL), 20))
    return ' /* " */\r\n'.join(f'"{line}"' for line in lines)


def as_protoc_writes(byte):
    named = {10: r"\n", 13: r"\r", 9: r"\t", 34: r"\"", 39: r"\'", 92: r"\\"}
    return named.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")


SOURCES = {
    "xxd.c": f"unsigned char digits_tflite[] = {{\n{listed()}\n}};\nunsigned int digits_tflite_len = {len(MODEL)};\n",
    "arduino.h": "\ufeff// char old[] = {1, 2};\r\n#if X\r\n#define ALIGNED __attribute__((aligned(4)))\r\n#endif\r\n"
    + f"const byte model[] PROGMEM ALIGNED =\r\n{{ /* header; }} */ {listed(lambda byte: f'0X{byte:X}')}, }};",
    "impulse.cpp": 'const char *labels[] = {"a // b", "0"};\nconst int shape[] = {1, 2};\n'
    + f"namespace ei {{ MODEL_SECTION(S) ALIGN(16) const uint8_t trained[{len(MODEL)}] = {{ {listed(str)} }}; }}",
    "signed.txt": f"static const int8_t m[]{{{listed(lambda byte: str((byte ^ 128) - 128))}}};",
    "octal.cc": f"std::array<uint8_t, {len(MODEL)}> m = {{{listed(lambda byte: f'0{byte:o}u')}}};",
    "two_braces.hpp": f"alignas(16) const std::array<unsigned char, {len(MODEL)}> m = {{ {{{listed()}}} }};",
    "no_equals.hpp": f"const std::vector<std::uint8_t> m{{{listed()}}};",
    "to_array.hpp": f"constexpr auto m = std::to_array<uint8_t>({{{listed()}}});",
    "with_a_sample.c": f"const int8_t image[2 * 2] = {{1, 2, 3, 4}};\nconst uint8_t m[] = {{{listed()}}};",
    "hexadecimal_string.c": '#include "m.h"\nconst char m[] =\n' + quoted(lambda byte: f"\\x{byte:x}") + ";",
    "octal_string.cc": f'const char *name = "m";\nstatic const std::string m({quoted(as_protoc_writes)}, 9);',
    "piped.inc": listed() + "\n",
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_c_array_reads_like_the_file(tmp_path, name):
    (tmp_path / name).write_bytes(SOURCES[name].encode())
    assert mcuplan.load(tmp_path / name).content == MODEL


def test_a_c_array_compiles_like_the_file(tmp_path):
    (source := tmp_path / "digits.cc").write_text(SOURCES["xxd.c"])
    for model, folder in (source, "a"), (DIGITS, "b"):
        mcuplan.compile(model, tmp_path / folder)
    # The stamp is a hash of the header, which names the model's file.
    one, other = (re.sub(r"(?im)^.*stamp.*", "", (tmp_path / folder / "digits.c").read_text()) for folder in "ab")
    assert one.replace("digits.cc", "digits.tflite") == other


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("extern const unsigned char g_model[];", "defines no array of bytes"),
        (f"char a[] = {{{listed()}}}; char b[] = {{{listed()}}};", r"defines 2 models \(a, b\)"),
        ("const int8_t weights[2*2] = {1, 2, 3, 4}; int invoke() { return 0; }", "none of its arrays is a .tflite"),
        ("char a[] = {1, 2, 3", "its C array a has no closing brace"),
        ("char a[] = {1, 0x100};", "holds '0x100', which is not a byte"),
        ("char a[] = {1, 2 3};", "holds '2 3'"),
        ("char a[] = {1, 2, 3, 4, 5, 6, 7, 8};", "none of its arrays is a .tflite or .circle model"),
        (f"char a[] = {{{listed(content=MODEL[:600])}}};", "truncated"),
    ],
    ids=lambda text: text[:20],
)
def test_a_source_without_exactly_one_model(tmp_path, source, cause):
    (tmp_path / "model.cc").write_text(source)
    with pytest.raises(mcuplan.InvalidModelError, match=cause):
        mcuplan.load(tmp_path / "model.cc")


@pytest.mark.parametrize(("format", "package"), [("tflite", "tflite"), ("circle", "circle_schema")])
def test_each_format_is_read_with_its_own_package(tmp_path, format, package):
    net = Builder(format)
    net.add("BATCH_MATMUL", [net.input((3, 2)), net.input((3, 4))], net.tensor((2, 4)), adjoint_lhs=True)
    program = (
        "import sys, mcuplan; operator = mcuplan.load(sys.argv[1]).graphs[0].operators[0];"
        "print(operator.adjoint_lhs, *{'tflite', 'circle_schema'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, net.save(tmp_path)], text=True) == f"True {package}\n"
    )


def test_codes_that_only_the_wide_field_or_only_circle_has():
    net = Builder()
    x = net.add("NEG", [net.input((1, 4))], net.tensor((1, 4)))
    net.add("RMS_NORM", [x, [1.0]], net.like(x), epsilon=0.5)
    net.model.operatorCodes[0].deprecatedBuiltinCode = 0
    negation, normalisation = load(net).graphs[0].operators
    assert (negation.kind, normalisation.kind, normalisation.epsilon) == ("NEG", "RMS_NORM", 0.5)


def test_custom_options_behind_the_flatbuffer():
    net = Builder()
    net.add("Mine", [net.input((1,))], net.tensor((1,)))
    net.table.operators[0].largeCustomOptionsOffset, net.table.operators[0].largeCustomOptionsSize = 4096, 3
    assert load(net.build().ljust(4096, b"\0") + b"abc").graphs[0].operators[0].settings == b"abc"
