"""`opperf bisect`, on small repositories in which one commit makes a kernel ten times as slow."""

import json
import pathlib
import shlex
import subprocess
import sys

import pytest
from side_runs import opperf
from test_schemas import errors

SOURCE = (pathlib.Path(__file__).parents[2] / "benchmarks" / "planted_kernel.c").read_text()
CASE = "softsign(data=100x256)/float32"
FAST, SLOW, BROKEN = "", "#define EXTRA_PERCENT 900", "#error broken"
WRONG = "#include <math.h>\n#define fabsf(x) 1"


class Repository:
    def __init__(self, folder):
        self.folder, self.top, self.commits = folder, folder / "my kernels", []
        self.top.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", *identity, *words], cwd=self.top, text=True).strip()

    def commit(self, name, text):
        (self.top / name).write_text(text)
        self.git("add", name)
        self.git("commit", "-q", "--allow-empty", "-m", f"Change <{len(self.commits)}>")
        self.commits.append(self.git("rev-parse", "HEAD"))

    def add(self, *firsts):
        for first in firsts:
            self.commit("k.c", f"{first}\n{SOURCE}")

    def bisect(self, *more, ends=None, before=""):
        log = shlex.quote(str(self.folder / "builds"))
        build = f"{before}\necho >>{log}; cc -shared -fPIC -O2 k.c -o k.so"
        recipe = more if "--artifact" in more else ["--build", build, "--artifact", "k.so", *more]
        options = ["--repository", self.top, "--threads", 1, "--threshold", 100, "-f", "json"]
        ends = ends or (self.commits[0], "HEAD")
        cache = str(self.folder / "cache")
        return opperf("bisect", *ends, CASE, *recipe, *options, XDG_CACHE_HOME=cache)

    def builds(self):
        return len((self.folder / "builds").read_text())


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def outcome(done, code=0):
    assert done.returncode == code, done.stderr
    run = json.loads(done.stdout)
    assert errors("result", run) == []
    return run["bisection"]["outcome"], run["bisection"]["suspects"]


def test_the_commit_is_named_and_the_checkout_left_alone(repository):
    repository.add(FAST, FAST, WRONG, FAST, BROKEN, FAST, SLOW, SLOW, SLOW)
    (repository.top / "k.c").write_text("unsaved work")
    files = {path: path.read_bytes() for path in repository.top.rglob("*") if path.is_file()}
    done = repository.bisect()
    assert outcome(done) == ("commit", [repository.commits[6]])
    steps = json.loads(done.stdout)["bisection"]["steps"]
    assert [step["position"] for step in steps if step["skipped"]] == [4, 2]
    assert {p: p.read_bytes() for p in repository.top.rglob("*") if p.is_file()} == files

    builds = repository.builds()
    assert outcome(repository.bisect())[0] == "commit"
    assert repository.builds() == builds + 1, "only the broken one is tried again"

    (repository.folder / "r.json").write_text(done.stdout)
    table = opperf("report", repository.folder / "r.json").stdout
    assert f"the first slower commit is {repository.commits[6][:12]} (Change <6>)" in table
    assert "[commits that were tried]" in table


def test_commits_that_do_not_build_share_the_blame(repository):
    repository.add(FAST, FAST, BROKEN, SLOW)
    assert outcome(repository.bisect()) == ("range", repository.commits[2:])


def test_a_merge_stands_for_its_branch(repository):
    repository.add(FAST)
    repository.git("checkout", "-qb", "topic")
    repository.add(SLOW)
    repository.git("checkout", "-q", "main")
    repository.commit("README", "text")
    repository.git("merge", "-q", "--no-edit", "topic")
    assert outcome(repository.bisect()) == ("commit", [repository.git("rev-parse", "HEAD")])


def test_an_interrupted_search_goes_on(repository):
    repository.add(FAST, FAST, SLOW)
    mark = shlex.quote(str(repository.folder / "mark"))
    stop = f"if git log -1 | grep -q '<1>' && mkdir {mark}; then kill -TERM $PPID; exit 1; fi"
    assert repository.bisect(before=stop).returncode == 143
    done = repository.bisect("--resume", before=stop)
    assert outcome(done) == ("commit", [repository.commits[2]])
    assert "resuming: 2 of 2" in done.stderr and "fresh pairs" not in done.stderr


def test_a_python_file_needs_no_build(repository):
    for seconds in (0.0002, 0.0002, 0.004):
        body = f"    time.sleep({seconds})\n    return x / (1 + abs(x))\n"
        repository.commit("k.py", f"import time\ndef softsign(x):\n{body}")
    done = repository.bisect("--artifact", f"k.py:softsign:{sys.executable}")
    assert outcome(done) == ("commit", [repository.commits[2]])


@pytest.mark.parametrize(
    ("kernel", "helper", "on_path", "is_package"),
    [
        ("lib/k.py", "lib/work.py", None, True),
        ("lib/k.py", "lib/work.py", ".", False),
        ("src/lib/k.py", "src/lib/work.py", "src", True),
        ("src/lib/k.py", "src/other/work.py", "src", False),
    ],
)
def test_each_revision_imports_its_own_modules(repository, kernel, helper, on_path, is_package):
    for name in (kernel, helper):
        (repository.top / name).parent.mkdir(parents=True, exist_ok=True)
    if is_package:
        repository.commit(kernel.replace("k.py", "__init__.py"), "")
    line = f"from {helper.split('/')[-2]}.work import double\n"
    repository.commit(kernel, line + "def mine(x):\n    return double(x)\n")
    repository.commit(helper, "def double(x):\n    return 2 * x\n")
    # The problem imports the helper first, where it can.
    (repository.top / "p.py").write_text(
        f"import numpy as np\n{line if on_path else ''}"
        "def inputs():\n    return (np.random.rand(64).astype('float32'),)\n"
        "def reference(x):\n    return x + x\n"
    )
    (repository.top / helper).write_text("def double(x):\n    return 3 * x\n")
    variables = {"XDG_CACHE_HOME": str(repository.folder / "cache")}
    if on_path:
        variables["PYTHONPATH"] = str(repository.top / on_path)
    problem = ["--problem", repository.top / "p.py", "--python", sys.executable]
    recipe = ["--repository", repository.top, "--baseline-revision", "HEAD"]
    done = opperf(
        "gate", *problem, *recipe, "--artifact", f"{kernel}:mine", "-f", "json", **variables
    )
    [row] = json.loads(done.stdout)["comparisons"]
    assert (row["baseline"]["status"], row["candidate"]["status"]) == ("ok", "wrong")


def test_without_a_regression_no_commit_is_blamed(repository):
    repository.add(SLOW, SLOW, FAST)
    assert outcome(repository.bisect(), code=4) == ("not_slower", [])


def test_bad_ends_are_named(repository):
    repository.add(FAST, BROKEN)
    for ends, words in {
        ("HEAD", "HEAD~"): "give the earlier, faster revision first",
        ("v9", "HEAD"): 'no revision named "v9"',
        ("HEAD~", "HEAD"): f"the build of {repository.commits[1][:12]} failed",
    }.items():
        done = repository.bisect(ends=ends)
        assert done.returncode == 2 and words in done.stderr
