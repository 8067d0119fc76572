"""The HTML report, in a real browser."""

import html
import json
import os
import re
import subprocess

from mcuplan.memory import PLANNERS
from mcuplan.toolchain.tools import Tool
from tests.builder import Builder
from tests.interface.programs import run_cli

HOSTILE = '</script><img src=x onerror="document.title=1">'
_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
PROBE = """<script>
const column = () => [...document.querySelectorAll("#layers tbody tr")].map(row => row.cells[4].dataset.value);
const heading = document.querySelectorAll("#layers th")[4];
heading.click(); const descending = column();
heading.click(); const ascending = column();
const shapes = [...document.querySelectorAll("#map polygon")];
shapes.find(shape => shape.textContent.includes("onerror")).dispatchEvent(new MouseEvent("mouseover", {bubbles: true}));
document.title = JSON.stringify({
  descending, ascending, details: document.getElementById("details").textContent,
  narrowest: Math.min(...shapes.map(shape => shape.getBoundingClientRect().width)),
  images: document.images.length, fetched: performance.getEntriesByType("resource").length,
  bars: ["time", "flash"].map(id => document.querySelectorAll(`#${id} .bar`).length),
  points: [...document.querySelectorAll("#trade svg:first-child circle")].flatMap(dot => dot.textContent.split("\\n")),
  trades: [...document.querySelectorAll("#alternatives tbody tr")].map(row => row.cells[1].textContent),
  planners: document.querySelectorAll("#planners tbody tr").length,
});
</script>"""


def test_the_page_of_500_operators_sorts_and_explains_offline(tmp_path):
    net = Builder()
    x = net.input((4,), name=HOSTILE)
    sizes = [4 + step * 7 % 30 for step in range(500)]
    for size in sizes:
        x = net.add("GATHER", [x, [i * 3 % x.shape[0] for i in range(size)]], net.tensor((size,)))
    page = tmp_path / "plan.html"
    assert (
        run_cli("plan", net.save(tmp_path), "--html", page, "--effort", "low", "--target", "cortex-m4").returncode == 0
    )
    page.write_text(page.read_text(encoding="utf-8") + PROBE, encoding="utf-8")

    browser = [Tool("chromium", "install Chromium").require(), "--headless", "--disable-sync", *_QUIET.split()]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [*browser, *as_root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert list(map(int, seen["ascending"])) == sorted(4 * size for size in sizes)
    assert seen["descending"] == seen["ascending"][::-1]
    assert HOSTILE in seen["details"]
    assert (seen["images"], seen["fetched"], seen["planners"]) == (0, 0, len(PLANNERS))
    assert seen["narrowest"] >= 6
    assert seen["bars"] == [500, 500]
    assert sorted(point.partition(":")[0] for point in seen["points"]) == sorted(seen["trades"]) != []
