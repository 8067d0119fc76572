"""Runs a model on the RTL of a RISC-V core, under Verilator 5. The cores come from their pythondata-cpu packages."""

import importlib
import re
import tempfile
from pathlib import Path

import numpy as np

import mcuplan
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.toolchain import elf
from mcuplan.toolchain.compilers import CrossCompiler
from mcuplan.toolchain.tools import Tool, run

HERE = Path(__file__).parent
CORES = ("cv32e40p", "ibex")


def build_simulator(core: str, folder: Path, optimization: str = "-O2") -> Path:
    root = Path(importlib.import_module(f"pythondata_cpu_{core}").data_location)
    if core == "ibex":
        library = root / "vendor" / "lowrisc_ip"
        sources = ["-DIBEX", "-DSYNTHESIS", "-y", library / "ip/prim/rtl", "-y", library / "dv/sv/dv_utils"]
        sources += [*(library / f"ip/prim/rtl/prim_{name}_pkg.sv" for name in ("cipher", "secded"))]
        sources += [root / "rtl/ibex_pkg.sv"]
    else:
        sources = [*sorted(root.glob("rtl/include/*_pkg.sv")), root / "rtl/cv32e40p_register_file_ff.sv"]
        sources += [root / "bhv/cv32e40p_sim_clock_gate.sv"]
    verilator = Tool("verilator", "install Verilator 5 (Debian: verilator)").require()
    flags = ["--cc", "--exe", "--build", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-BLKANDNBLK"]
    flags += ["--top-module", "bench", "-MAKEFLAGS", f"OPT_FAST={optimization} OPT_GLOBAL=-O0", "--Mdir", str(folder)]
    run([verilator, *flags, "-y", root / "rtl", *sources, HERE / "bench.sv", HERE / "clock.cpp"], timeout=1200)
    return folder / "Vbench"


def true_cycles(model: Model | Path, core: str, simulator: Path) -> int:
    with tempfile.TemporaryDirectory() as name:
        folder, compiler = Path(name), CrossCompiler(Options(chip=core))
        mcuplan.compile(model, folder, name="net", chip=core)
        compiler.compile([folder / "net.c"], folder / "net.o")
        compiler.compile([HERE / "main.c", "-I", folder], folder / "main.o")
        compiler.link([folder / "net.o", folder / "main.o", "-T", HERE / "memory.ld"], folder / "net.elf")
        memory = bytearray(4 << 20)
        for section in elf.sections(folder / "net.elf"):
            memory[section.address : section.address + len(section.content)] = section.content
        np.savetxt(folder / "memory.hex", np.trim_zeros(np.frombuffer(memory, "<u4"), "b"), "%08x")
        start, stop, _ = map(int, re.findall(r"cycle (\d+)", run([simulator], folder, timeout=3600)))
    return stop - start
