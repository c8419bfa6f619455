import json
import os
import re
import shutil
import subprocess

import pytest

from ferrule.cli.main import main

SOURCE = """\
int table[4]; /* </script><script>document.title = "injected"</script> */
int fields(int *p, int i, int n) {
    int sum = p[0];
    sum += p[1];
    sum += table[i & 3];
    while (n--)
        sum += p[n * 3];
    return sum;
}
"""
CLICK = """<script>
document.querySelector('[data-pane=checks] .check[data-place="0:3"] .value').click();
const pane = element => element.closest("section").dataset.pane;
const panes = kind => [...new Set([...document.querySelectorAll(kind)].map(pane))];
document.body.textContent = JSON.stringify({
  title: document.title, lit: panes(".lit"), uses: document.querySelectorAll(".same").length,
  line: document.querySelector("[data-pane=source] .lit").textContent});
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    (folder / "a.c").write_text(SOURCE)
    assert main(["explain", str(folder / "a.c"), "-o", str(folder / "a.html")]) == 0
    return folder / "a.html"


def test_every_stage_and_every_checks_fate(page):
    data = json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])
    (function,) = data["functions"]
    stages = "surface formal optimised capabilities checks prephi trees asm"
    assert list(function["stages"]) == stages.split()
    fates = {int(check["place"][2:]): check["fate"] for check in function["checks"]}
    assert fates == {3: "kept", 4: "shared", 5: "removed", 7: "shared"}
    assert data["sources"][0]["lines"] == SOURCE.splitlines()


@pytest.mark.shared
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_clicking_a_value_follows_it_in_a_browser(page):
    clicking = page.with_name("clicking.html")
    clicking.write_text(page.read_text() + CLICK)
    command = ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={page.parent}/profile"]
    shown = subprocess.run(
        [*command, "--dump-dom", clicking.as_uri()], capture_output=True, text=True, timeout=120
    )
    seen = json.loads(re.search(r"<body>(\{.*\})", shown.stdout)[1])
    assert seen["lit"] == ["source", "verdicts", "checks", "graph", "asm"]
    assert seen["title"].endswith("a.c") and seen["line"].endswith("int sum = p[0];")
    assert seen["uses"] > 1
