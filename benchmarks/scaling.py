"""Measures the command line: how its time and memory grow with the model, and how soon it refuses one too large."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcuplan import limits
from mcuplan.toolchain import toolchain_for
from tests.builder import Builder
from tests.kernels.layers import Layers

TARGET = "cortex-m4"
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def chain(operators: int) -> Builder:
    net = Layers(0)
    x = net.source((1, 12, 12, 8))
    for _ in range(operators // 4):
        x = net.binary("ADD", x, net.convolution(net.depthwise(net.convolution(x, 16)), 8))
    return net


def wide(operators: int) -> Builder:
    """Branches that are all live at once."""
    net = Layers(0)
    x = net.source((1, 6, 6, 4))
    branches = [net.convolution(net.depthwise(x), 4, ending=("NONE", 0)) for _ in range(operators // 2)]
    net.add("CONCATENATION", branches, net.like(branches[0], shape=(1, 6, 6, 4 * len(branches))), axis=3)
    return net


def heavy(megabytes: int) -> Builder:
    net = Layers(0)
    x = net.source((1, 4, 4, 500))
    for _ in range(4):
        x = net.convolution(net.convolution(x, 250 * megabytes), 500)
    return net


def too_many(operators: int) -> Builder:
    net = Builder()
    x = net.input((1,))
    for _ in range(operators):
        x = net.add("NEG", [x], net.like(x))
    return net


def cost(*command: object, status: int = 0) -> tuple[float, float]:
    """Seconds and peak MB. A small process starts the command, since a child's peak begins at its parent's."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *map(str, command)], capture_output=True, text=True)
    if done.returncode != status:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024


def main(models: list[Path], folder: Path) -> None:
    mcuplan = [sys.executable, "-m", "mcuplan"]
    compile = [*mcuplan, "compile", "-o", folder, "--name", "net", "--target", TARGET]
    print("| command | seconds | peak MB |\n|---|--:|--:|")
    commands = {"--help": [*mcuplan, "--help"]} | {f"compile {model.name}": [*compile, model] for model in models}
    for name, command in commands.items():
        print("| `{}` | {:.2f} | {:.0f} |".format(name, *min(cost(*command) for _ in range(5))))
    refusal = cost(*compile, too_many(limits.OPERATORS + 1).save(folder), status=2)
    print("| refusing {:,} operators | {:.2f} | {:.0f} |".format(limits.OPERATORS + 1, *refusal))

    print(
        "\n| model | seconds | peak MB | `--optimize ram` seconds | peak MB | gcc seconds |\n|---|--:|--:|--:|--:|--:|"
    )
    for build, size, unit in [(chain, 500, "operators"), (wide, 500, "operators"), (heavy, 1, "MB")]:
        for times in (1, 10):
            model = build(size * times).save(folder)
            least, default = cost(*compile, model, "--optimize", "ram"), cost(*compile, model)
            gcc, _ = cost(*toolchain_for(TARGET).compiler.command, "-c", folder / "net.c", "-o", folder / "net.o")
            cells = "{:.1f} | {:.0f} | {:.1f} | {:.0f} | {:.1f}".format(*default, *least, gcc)
            print(f"| {build.__name__}, {size * times:,} {unit} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="also time the compiling of these")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args().models, Path(temporary))
