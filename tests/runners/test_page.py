"""The page of --html, in headless Chromium."""

import ast
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ACLNN_RUNNER, ASSETS, read_rows, run, zoo

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")

ODD_NAME = "</script><img src=x><!-- /* data */"

# Uses the page as a person would, and leaves what it saw in the title.
VISIT = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (nodes) => [...nodes].map((node) => node.textContent);
const names = () => all("tr.case").map((row) => row.cells[1].textContent);
const seen = {
  verdict: all("h1")[0].textContent, names: names(), images: all("img").length,
  rerun: all(".details code")[0].textContent,
  heat: all(".heat-map").map((map) => texts(map.querySelectorAll("title"))),
  bars: all("#overview rect").map((bar) => bar.getAttribute("class")),
  changes: texts(all("#baseline li b")),
  tooWide: document.documentElement.scrollWidth > innerWidth,
};
all("button[value=pass]")[0].click();
seen.passed = names();
all("button[value=all]")[0].click();
all("input")[0].value = "ONLY_G";
all("input")[0].dispatchEvent(new Event("input"));
seen.found = names();
all("tr.case")[0].click();
seen.opened = all(".details h2").length;
document.title = JSON.stringify(seen);
</script>"""


def test_the_page_shows_filters_and_locates_a_failure():
    bundled = read_rows(ASSETS / "smoke_aclnn.csv")
    rows = [bundled[3], bundled[4] | {"testcase_name": ODD_NAME}]
    run(ACLNN_RUNNER, rows, "--json=old.json")
    result = run(
        ACLNN_RUNNER,
        rows,
        zoo(),
        "--html=run.html",
        "--baseline=old.json",
        ZOO_KERNEL="K09_accepted_ignored",
    )
    page = Path("run.html").read_text()
    assert not re.search(r"""(src|href)=["']|url\(|@import""", page)

    Path("visit.html").write_text(page.replace("</body>", VISIT + "</body>"))
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--user-data-dir=profile",
        "--dump-dom",
    ]
    dom = subprocess.check_output(
        [BROWSER, *flags, Path("visit.html").absolute().as_uri()], text=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))

    assert seen["verdict"] == "FAIL: 1 passed, 1 failed"
    assert (seen["names"], seen["images"], seen["tooWide"]) == ([ODD_NAME, "only_gk"], 0, False)
    assert seen["rerun"] == result.rows[1]["rerun"]
    assert sorted(seen["bars"]) == ["fail", "pass"]
    assert ODD_NAME in seen["changes"]
    assert (seen["passed"], seen["found"], seen["opened"]) == (["only_gk"], ["only_gk"], 2)

    # The first map is of out's tokens and heads. It must mark just those that have an error.
    out = ast.literal_eval(result.rows[1]["precision_metrics"])[0]
    _, heads, width = ast.literal_eval(result.rows[1]["tensor_view_shapes"])[-1]
    assert out["error_count"] == len(out["diff_indices"])
    wrong = {f"token {i // width // heads}, head {i // width % heads}" for i in out["diff_indices"]}
    assert {title.split(":")[0] for title in seen["heat"][0]} == wrong
