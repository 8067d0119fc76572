"""What users stored with a release still opens whole. Release 0.1.0 wrote plan.csv and digits.json in released/.

Images and loaders are tested in tests/firmware/test_images.py.
"""

import csv
import json
from pathlib import Path

import mcuplan
from mcuplan.memory import Pool
from mcuplan.memory.pools import read_pools
from mcuplan.memory.table import read_problem
from mcuplan.ops.custom_spec import Option, read_custom_specs
from tests.interface.programs import DIGITS, run_cli

RELEASED = Path(__file__).parent / "released"


def test_pools():
    dtcm, sdram, flash = read_pools(RELEASED / "pools.toml")
    assert (dtcm.size_hint_bytes, dtcm.alignment, dtcm.section, dtcm.is_internal) == (1024, 16, ".dtcm", True)
    assert (dtcm.clock_frequency_hz, dtcm.outputs, sdram.inputs) == (480_000_000, (0,), (0,))
    assert (sdram.read_bandwidth_bytes_per_cycle, sdram.write_bandwidth_bytes_per_cycle) == (2, 0.5)
    assert (sdram.read_latency_cycles, sdram.write_latency_cycles) == (10, 4)
    assert (sdram.target_burst_bytes, sdram.targets) == ({"cortex-m7": 32}, ("portable", "cortex-m7"))
    assert flash == Pool("flash", kind="constant")


def test_custom_operators():
    (spec,) = read_custom_specs(RELEASED / "operators.toml").values()
    assert (spec.function, spec.init, spec.scratch_bytes) == ("run_delay", "start_delay", 1024)
    assert spec.state_bytes.source == "4 * options.steps * inputs[0].count"
    (batch, width), like_input = spec.output_shapes
    assert (batch, width.source, like_input.source) == (1, "inputs[0].shape[-1] + 2", "inputs[0].shape")
    assert spec.options == {"steps": Option("int"), "first": Option("float", 0.5), "taps": Option("int[]", (1, 2))}


def test_buffers_and_their_plan(tmp_path):
    buffers = read_problem(RELEASED / "buffers.csv").buffers
    assert [
        (b.name, b.lower, b.upper, b.size, b.alignment, b.pool, b.bytes_read, b.bytes_written) for b in buffers
    ] == [
        ("frame", 0, 2, 4096, 4, "sdram", 4096, 4096),
        ("features", 1, 3, 512, 16, None, 73728, 512),
        ("scratch", 1, 2, 256, 1, "dtcm", 256, 256),
    ]
    run_cli("plan", RELEASED / "plan.csv", "--pools", RELEASED / "pools.toml", "-o", tmp_path / "again.csv")
    before, after = (
        list(csv.reader(p.read_text().splitlines())) for p in (RELEASED / "plan.csv", tmp_path / "again.csv")
    )
    assert [row[:-1] for row in after] == [row[:-1] for row in before]  # All but the offsets, which are planned anew.


def test_a_report_opens_and_joins_a_group(tmp_path):
    mcuplan.group([RELEASED / "digits.json"], tmp_path)
    header = (tmp_path / "models.h").read_text()
    assert "models_acquire_digits" in header
    assert "DIGITS_ARENA_BYTES" in header


def keys(value, path=""):
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in {f"{path}.{key}", *keys(inner, f"{path}.{key}")}}
    return {found for inner in value for found in keys(inner, path)} if isinstance(value, list) else set()


def test_a_new_report_has_every_released_key(tmp_path):
    mcuplan.compile(DIGITS, tmp_path)
    old, new = (json.loads((folder / "digits.json").read_text()) for folder in (RELEASED, tmp_path))
    assert new["schema_version"] == 1
    assert keys(new) >= keys(old)
