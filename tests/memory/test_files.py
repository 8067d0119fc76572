"""Sizes, the pools file, the buffers table and the allocation trace."""

import json

import pytest

from mcuplan.errors import ModelWarning, UsageError
from mcuplan.files.units import parse_size
from mcuplan.memory import Buffer, Pool, Problem, solve
from mcuplan.memory.pools import read_pools
from mcuplan.memory.table import format_solution, read_problem
from mcuplan.memory.trace import format_trace

POOLS = """\
[pools.dtcm]
size_hint_bytes = "16K"
alignment = 16
clock_frequency_hz = 480e6
read_bandwidth_bytes_per_cycle = 8
write_bandwidth_bytes_per_cycle = 0.5
read_latency_cycles = 1
write_latency_cycles = 2
target_burst_bytes = { cortex-m7 = 8 }
targets = ["cortex-m7"]
is_internal = true
section = ".dtcm"
tensors = ["Conv/Relu"]
inputs = [0]
outputs = [1]
[pools."外部 */ flash"]
kind = "constant"
"""
TABLE = 'id,lower,upper,size\n"a,1",0,2,100\nB,1,3,1K\n'
AS_SAVED = [
    lambda text: text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: "\ufeff" + text,
    lambda text: "\n" + text.replace("\n", "\n \n"),
    lambda text: text.rstrip(),
    lambda text: text.replace("[pools", "[POOLS").replace("size", "Size").replace("id,", "ID, "),
]


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "saved"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("size", [16384, "16384", "016384", "0x4000", "16K", "16k", "16 KiB", "16KB", " 16384 bytes"])
def test_sizes(size):
    assert parse_size(size) == 16384


def test_larger_units_and_digits_that_look_like_one():
    assert [parse_size(size) for size in ("1.5M", "1G", "0x1B", "0")] == [1572864, 1 << 30, 27, 0]


@pytest.mark.parametrize("size", ["", "K", "-1", -1, "16 kbit", "16,384", "16.000", "0.1K", 1.5, True, "9" * 19, None])
def test_odd_sizes(size):
    with pytest.raises(UsageError):
        parse_size(size)


@pytest.mark.parametrize("change", AS_SAVED)
def test_pools(save, change):
    assert read_pools(save(change(POOLS))) == (
        Pool(
            "dtcm",
            size_hint_bytes=16384,
            alignment=16,
            clock_frequency_hz=480_000_000,
            read_bandwidth_bytes_per_cycle=8,
            write_bandwidth_bytes_per_cycle=0.5,
            read_latency_cycles=1,
            write_latency_cycles=2,
            target_burst_bytes={"cortex-m7": 8},
            targets=("cortex-m7",),
            is_internal=True,
            section=".dtcm",
            tensors=("Conv/Relu",),
            inputs=(0,),
            outputs=(1,),
        ),
        Pool("外部 */ flash", kind="constant"),
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("size_hint_byte = 1", "pool 'a': unknown key 'size_hint_byte'; did you mean size_hint_bytes"),
        ("size_hint_bytes = '16Q'", "size_hint_bytes: '16Q' is not a size"),
        ("size_hint_bytes = 16K", "line 2"),
        ("alignment = 12", "alignment: expected a power of two"),
        ("alignment = 4\nALIGNMENT = 8", "alignment is given twice"),
        ("kind = 'ram'", "unknown kind 'ram'"),
        ("is_internal = 'yes'", "is_internal: Expected `bool`, got `str`"),
        ("read_latency_cycles = true", "read_latency_cycles: Expected `int`, got `bool`"),
        ("read_bandwidth_bytes_per_cycle = nan", "read_bandwidth_bytes_per_cycle: Expected `float` >= "),
        ("target_burst_bytes = { cortex-m7 = 0 }", "target_burst_bytes: a burst has at least one byte"),
        ("targets = 'cortex-m7'", "targets: Expected `array`, got `str`"),
        ("targets = ['z80']", "unknown target 'z80'"),
        ("is_internal = true\nsection = '.a\")))'", "section: expected a name"),
        ("section = '.a'", "add is_internal = true"),
        ("kind = 'constant'\ninputs = [0]", "cannot be in a constant pool"),
        ("[pool.b]", "unknown key 'pool'; did you mean pools"),
    ],
)
def test_bad_pools(save, line, message):
    with pytest.raises(UsageError, match=f"saved: .*{message}"):
        read_pools(save(f"[pools.a]\n{line}\n"))


@pytest.mark.parametrize("read", [read_pools, read_problem])
def test_files_that_are_missing_empty_or_not_utf8(save, tmp_path, read):
    with pytest.raises(UsageError, match="absent: No such file"):
        read(tmp_path / "absent")
    with pytest.raises(UsageError, match=r"no pools|header must name"):
        read(save(""))
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read(save(TABLE.encode("utf-16")))


@pytest.mark.parametrize("change", AS_SAVED)
def test_table(save, change):
    problem = read_problem(save(change(TABLE)))
    plan = format_solution(problem, solve(problem, "bump"))
    assert plan == 'id,lower,upper,size,offset\n"a,1",0,2,100,0\nB,1,3,1024,100\n'


@pytest.mark.parametrize(
    "text",
    [
        "id;lower;upper;size\na;0;2;4096\n",
        "sep=;\nid;lower;upper;size\na;0,0;2,0;4096,00\n",
        "id\tlower\tupper\tsize\na\t0\t2\t4096\n",
        ',id,lower,upper,size,"Notes; mine"\n0,a,0.0,2.0,4096.0,camera\n',
        "My buffers\n\nid,lower,upper,size,notes\na,0,2,4096\n",
    ],
)
def test_tables_from_spreadsheets(save, text):
    assert [(b.name, b.lower, b.upper, b.size) for b in read_problem(save(text)).buffers] == [("a", 0, 2, 4096)]


def test_a_buffer_that_may_be_a_total_gets_a_warning(save):
    with pytest.warns(ModelWarning, match="'sum' is planned as a buffer"):
        assert len(read_problem(save(TABLE + "sum,0,3,1124")).buffers) == 3


def test_a_plan_can_be_read_again_with_its_alignments(save):
    plan = "id,lower,upper,size,alignment,offset\na,0,9000000000,3,1,0\nb,0,1,5,16,16\n"
    problem = read_problem(save(plan))
    assert format_solution(problem, solve(problem, "bump")) == plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,from,to,size", "the header must name id, lower, upper, size, but the file starts with 'name,"),
        ("id,lower,upper,size,gaps", "line 1: the column 'gaps' is not supported"),
        (TABLE + "Total,,,1124", "line 4: 'Total' looks like a row of totals"),
        ("Buffers\n" + TABLE + "TOTAL,1,5,1124", "line 5: 'TOTAL' looks like a row of totals"),
        (TABLE + "c,0,1,4,096", "line 4: the header has 4 cells, but this row has 5"),
        (TABLE + "c,0,1,4.000", "without any separator"),
        ("id,lower,upper,size,alignement", "line 1: the column 'alignement' is unknown"),
        ("id,lower,upper,size,SIZE", "two columns called 'size'"),
        (TABLE + "c,0,1", "line 4: the header has 4 cells, but this row has 3"),
        (TABLE + "B,0,1,1", "line 4: the id 'B' is used twice"),
        (TABLE + "c,-1,1,1", "line 4: lower: '-1' is not a step"),
        (TABLE + "c,1,1,1", "line 4: 'c' is never live"),
        (TABLE + "c,0,1,", "line 4: size: '' is not a size"),
        (TABLE + 'c,0,1,"1', "line 4: unexpected end of data"),
    ],
)
def test_bad_tables(save, text, message):
    with pytest.raises(UsageError, match=message):
        read_problem(save(text))


def test_trace_has_closed_lifetimes_and_no_empty_buffers():
    problem = Problem([Buffer("a", 10, 0, 2), Buffer("empty", 0, 0, 1), Buffer("b", 4, 1, 2)])
    allocations = [
        {"offset": 0, "size": 10, "alive_from": 0, "alive_till": 1, "origin": "a"},
        {"offset": 10, "size": 4, "alive_from": 1, "alive_till": 1, "origin": "b"},
    ]
    trace = json.loads(format_trace(problem, solve(problem, "bump")))
    assert trace == {"schema_version": 1, "segments": [{"name": "arena", "allocations": allocations}]}
