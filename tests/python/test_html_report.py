"""The HTML report, in headless Chromium. A script is appended that uses the page as a reader does."""

import html
import json
import re
import shutil
import subprocess

import pytest
from stored_results import (
    AWKWARD,
    CEILINGS,
    case,
    comparison,
    failed,
    failed_gate,
    gate,
    opperf,
    plain_run,
    problems_run,
    render,
    run,
    store,
    timed,
)

BROWSER = shutil.which("chromium-headless-shell") or shutil.which("chromium")
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs the package chromium-headless-shell")

WATCH = """<script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""

READER = """
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const press = (selector, text) => all(selector).find((e) => e.textContent === text).click();
const column = (section, title) =>
  texts(`${section} td:nth-child(${texts(`${section} th`).indexOf(title) + 1})`);
const enter = (selector, value, event) => {
  all(selector)[0].value = value;
  all(selector)[0].dispatchEvent(new Event(event));
};
const plotted = (section) =>
  all(`${section} canvas`).map(({ painter }) => painter.spec.points.map(({ x, y }) => [x, y]));
const seen = {};
"""


def read(folder, runs, steps):
    """What the steps put into `seen`."""
    report = "document.body.replaceChildren(JSON.stringify({ ...seen, problems }))"
    page = render(folder, "html", *runs).replace("<body>", "<body>" + WATCH, 1)
    page += f"<script>{READER}{{{steps}}}</script><script>{report}</script>"
    (folder / "page.html").write_text(page, encoding="utf-8")
    # Chromium's sandbox does not start as root, as in a container.
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += [f"--user-data-dir={folder}/profile", "--window-size=1400,1000", "--dump-dom"]
    command = [BROWSER, *options, (folder / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen.pop("problems") == []
    return seen


def test_the_table_sorts_and_filters_and_text_stays_text(tmp_path):
    steps = """
      seen.title = texts("h1")[0];
      seen.first = column("#results", "Time");
      all("#results tbody tr")[0].click();
      seen.reason = texts("#results pre")[0];
      seen.elements = all("img, [src], [href]").length;
      press("#results th button", "Time");
      seen.down = column("#results", "Time").slice(0, 4);
      press("#results th button", "Time");
      seen.up = column("#results", "Time").slice(0, 4);
      enter("input", "RELU -backward", "input");
      seen.filtered = ["Time", "GB/s", "GFLOP/s"].map((title) => column("#results", title));
      seen.points = plotted("#ceilings");
      enter("input", "", "input");
      enter("select[name=outcome]", "failed", "change");
      seen.failed = column("#results", "Operator");
      const background = () => getComputedStyle(document.body).backgroundColor;
      const before = background();
      all("#theme")[0].click();
      seen.themes = background() !== before;
    """
    assert read(tmp_path, [plain_run(ceilings=[CEILINGS])], steps) == {
        "title": AWKWARD,
        "first": ["crashed", "wrong", "2.00 µs", "4.00 µs", "80.0 ns", "skipped", "1.00 µs"],
        "reason": AWKWARD,
        "elements": 0,
        "down": ["4.00 µs", "2.00 µs", "1.00 µs", "80.0 ns"],
        "up": ["80.0 ns", "1.00 µs", "2.00 µs", "4.00 µs"],
        "filtered": [["2.00 µs"], ["4.00"], ["0.500"]],
        "points": [[[0.125, 0.5]], [[8000, 4]]],
        "failed": ["exp", "log"],
        "themes": True,
    }


def test_a_gate_shows_the_worst_first_with_intervals(tmp_path):
    steps = """
      seen.notice = texts(".notice.bad")[0];
      seen.verdicts = column("#comparisons", "Verdict");
      const canvas = all("#comparisons canvas")[0];
      const point = canvas.painter.spec.points.find(({ y }) => y === 1.25);
      seen.interval = [point.low, point.high];
      const { left, top } = canvas.getBoundingClientRect();
      const place = { clientX: left + canvas.painter.x(1000), clientY: top + canvas.painter.y(1.25) };
      canvas.dispatchEvent(new MouseEvent("mousemove", place));
      seen.tip = texts(".tooltip > *");
      canvas.dispatchEvent(new MouseEvent("click", place));
      seen.picked = column("#comparisons", "Ratio");
      all("#comparisons tbody tr")[0].click();
      seen.command = texts("#comparisons code").at(-1);
    """
    seen = read(tmp_path, [failed_gate()], steps)
    assert "3 faults (exit 3)" in seen["notice"] and "onednn: 2.6 -> 3.1" in seen["notice"]
    assert seen["verdicts"][:5] == ["failed", "failed", "missing", "regressed", "inconclusive"]
    assert seen["interval"] == [1.23, 1.28] and "avx2 → sse4" in seen["tip"]
    assert seen["picked"] == ["1.250×"] and seen["command"] == "opperf gate 'slow' && true"


def test_several_sides_open_on_one_table_and_a_plot(tmp_path):
    steps = """
      seen.sections = all("section").map(({ id }) => id).slice(0, 2);
      seen.titles = texts("#lineup th");
      seen.rows = [1, 3].map((i) => texts(`#lineup tbody tr:nth-child(${i}) td`));
      seen.scores = texts("#scores td");
      seen.caveats = texts(".notice.warn div");
      seen.sides = [all("#sides")[0].open, ...texts("#sides dd div")];
      seen.notes = texts("#remarks li").filter((line) => line.startsWith("note")).length;
      seen.passes = [...new Set(column("#results", "Pass"))];
      seen.axis = all("#sweeps canvas")[0].painter.spec.x.title;
      seen.times = plotted("#sweeps")[0];
      press("#sweeps button", "Throughput");
      seen.rates = plotted("#sweeps")[0];
      enter("select[name=outcome]", "failed", "change");
      seen.failed = column("#lineup", "Problem");
      all("#lineup tbody tr")[0].click();
      seen.details = texts("#lineup dd").slice(1, 3);
      seen.elements = all("img, [src], [href]").length;
    """
    seen = read(tmp_path, [problems_run(label=AWKWARD)], steps)
    shrunk, degenerate = seen.pop("caveats")
    assert shrunk.startswith("2 of 4 cases were shrunk") and degenerate.endswith(": swish")
    assert seen == {
        "sections": ["lineup", "sweeps"],
        "titles": ["Problem", "Case", "Caveat", "reference", AWKWARD, "Ratio"],
        "rows": [
            ["add_norm", "B=16 D=64", "", "1.60 µs", "400 ns", "0.250×0.230 to 0.280"],
            ["swish", "B=16 D=64", "shrunkdegenerate", "1.60 µs", "wrong", ""],
        ],
        "scores": [AWKWARD, "4", "50.0%", "50.0%", "50.0%"],
        "sides": [
            False,
            "source: kernels.py:run",
            "compiling: 4.00 s in all",
            "differs from reference in triton: unset -> 3.1",
        ],
        "notes": 4,
        "passes": ["forward"],
        "axis": "B",
        "times": [[16, 1600], [256, 25600], [16, 400], [256, 6400]],
        "rates": [[16, 5], [256, 0.3125], [16, 20], [256, 1.25]],
        "failed": ["swish", "swish"],
        "details": ["swish.py", "B=4096"],
        "elements": 0,
    }


def test_warm_and_cold_are_neighbours(tmp_path):
    steps = (
        'seen.titles = texts("#lineup th").slice(3); seen.lines = texts("#sweeps .legend span");'
    )
    seen = read(tmp_path, [problems_run(("warm", "cold"))], steps)
    lanes = ["reference warm", "reference cold", "mine warm", "mine cold"]
    assert seen["titles"] == [*lanes[:3], "Ratio", lanes[3], "Ratio"]
    assert seen["lines"][:4] == lanes


def test_an_operator_is_plotted_against_what_varies(tmp_path):
    def sized(op, shape, **params):
        return case(op, shape, timed(100, bytes=8 * shape[0] * shape[-1]), params=params)

    cases = [sized("square", [n, n]) for n in (8, 32)]
    cases += [sized("topk", [64], k=k) for k in ("1", "5")]
    cases += [sized("ragged", shape) for shape in ([8, 100], [50, 4])]
    steps = """seen.axes = all("#sweeps canvas").map(({ painter: { spec } }) =>
      [spec.x.title, ...spec.points.map(({ x }) => x)]);"""
    assert read(tmp_path, [run(cases)], steps)["axes"] == [
        ["data[0] = data[1]", 8, 32],
        ["k", 1, 5],
        ["bytes of the forward pass", 1600, 6400],
    ]


def test_sweeps_and_trends(tmp_path):
    def sweep(day, scale):
        cases = [case("relu", [n], timed(n * scale, bytes=8 * n)) for n in (400, 100, 200)]
        return run([*cases, case("lone", [1], timed(7))], started=f"2026-01-0{day}T00:00:00Z")

    gates = [gate([comparison("a", "unchanged", r)], started="2025") for r in (1.0, 1.03)]
    steps = 'seen.sweeps = plotted("#sweeps"); seen.trends = plotted("#trends");'
    seen = read(tmp_path, [sweep(3, 4), sweep(1, 1), sweep(2, 2), *gates], steps)
    assert seen["sweeps"] == [[[100, 400], [200, 800], [400, 1600]]]
    assert seen["trends"][0] == [[2, 100], [3, 200], [4, 400]]
    assert seen["trends"][3:] == [[[0, 1], [1, 1.03]], [[2, 7], [3, 7], [4, 7]]]


@pytest.mark.parametrize(
    "stored",
    [
        run([], complete=False, pending=["a"]),
        run([case("a", [1], failed("timeout"))], complete=False),
        run([case("a", [1], {"status": "ok", "check": "passed"})], command="verify"),
    ],
)
def test_a_run_without_times_has_a_page_too(tmp_path, stored):
    seen = read(
        tmp_path, [stored], 'seen.notes = texts(".notice b"); seen.rows = texts("td.name");'
    )
    assert seen["notes"] == ([] if stored["complete"] else ["The run is not complete"])
    assert seen["rows"] == [result["op"] for result in stored["results"]]


def test_mxnets_files_and_their_comparison_leave_much_unknown(tmp_path):
    files = [{"f": [{"inputs": {"data": [8]}, "avg_time_forward_f": ms}]} for ms in (1, 2)]
    compared = opperf(tmp_path, "compare", *store(tmp_path, files), "-f", "json").stdout
    steps = """
      all("tbody tr").forEach((row) => row.click());
      seen.text = document.body.innerText;
      seen.green = all(".notice.good").length;
    """
    for runs, figure in ((files, "1.00 ms → 2.00 ms"), ([json.loads(compared)], "2.000×")):
        seen = read(tmp_path, runs, steps)
        assert figure in seen["text"] and not seen["green"]
        assert not re.search("null|undefined|NaN|median 2", seen["text"])


def test_ten_thousand_cases_leave_the_document_small(tmp_path):
    cases = [case(f"op{i % 250}", [i], timed(100 + i, bytes=8 * i + 8)) for i in range(10_000)]
    steps = """
      seen.elements = all("*").length;
      seen.points = plotted("#ceilings")[0].length;
      press("#results th button", "Time");
      press("#results .pager button", "Next");
      seen.page = [texts("#results .pager span")[0], column("#results", "Case")[0]];
    """
    seen = read(tmp_path, [run(cases, ceilings=[CEILINGS])], steps)
    assert seen["elements"] < 2000 and seen["points"] == 10_000
    assert seen["page"] == ["51 to 100 of 10,000 rows", "data=9949"]


def test_an_explanation_has_a_flame_graph_of_both_sides(tmp_path):
    stacks = [
        {"name": "kernel;<img src=x>", "baseline": 1000, "candidate": 1000},
        {"name": "kernel;memcpy", "baseline": 0, "candidate": 2000},
    ]
    explanation = {"findings": ["slower", "it copies"], "functions": stacks, "stacks": stacks}
    steps = """
      const widths = () => all(".flames button").map((frame) => frame.parentNode.style.width);
      seen.frames = texts(".flames button").slice(2);
      seen.widths = widths();
      all(".flames button")[3].click();
      seen.enlarged = widths();
      seen.changes = column("#explanation", "Change");
    """
    assert read(tmp_path, [{**failed_gate(), "explanation": explanation}], steps) == {
        "frames": ["<img src=x>  1.00 µs → 1.00 µs", "memcpy  0.00 ns → 2.00 µs"],
        "widths": ["100%", "100%", "50%", "50%"],
        "enlarged": ["100%"],
        "changes": ["0.00 ns", "2.00 µs"],
    }
