"""Each of the user's files runs its own modules, outside git too."""

import pytest
from problem_runs import outcomes, providers, solve, write

PROBLEM = """
    import numpy as np
    def inputs(): return np.random.rand(64).astype("f")
    def reference(x): return scale(x)
"""


def project(folder, line, helper, factor, init=None):
    write(folder / helper, f"def scale(x): return {factor} * x")
    if init is not None:
        write(folder / "lib/__init__.py", init)
    kernel = folder / ("k.py" if init is None else "lib/k.py")
    return f"{folder.name}={write(kernel, line, 'def mine(x): return scale(x)')}:mine"


@pytest.mark.parametrize(
    ("problems_line", "kernels_line", "helper", "init"),
    [
        ("from work import scale", "from work import scale", "work.py", None),
        ("from lib.work import scale", "from lib.work import scale", "lib/work.py", None),
        ("from lib.work import scale", "from lib.work import scale", "lib/work.py", ""),
        ("from lib.work import scale", "from .work import scale", "lib/work.py", ""),
        ("def scale(x): return 2 * x", "from .work import scale", "lib/work.py", "from . import k"),
    ],
)
def test_a_copy_of_a_project_runs_its_own_helper(
    tmp_path, problems_line, kernels_line, helper, init
):
    sides = [
        project(tmp_path / name, kernels_line, helper, factor, init)
        for name, factor in (("right", 2), ("broken", 3))
    ]
    run = solve(write(tmp_path / "right/p.py", problems_line, PROBLEM), *providers(*sides))
    assert outcomes(run) == {"right": "ok", "broken": "wrong"}


@pytest.mark.parametrize("line", ["from work import scale", "from .work import scale"])
def test_problems_in_two_folders_do_not_share_a_helper(tmp_path, line):
    paths = []
    for name, factor in (("double", 2), ("triple", 3)):
        write(tmp_path / name / "__init__.py", "")
        write(tmp_path / name / "work.py", f"def scale(x): return {factor} * x")
        sides = f'sides = {{"mine": lambda x: x * {factor}}}'
        paths.append(write(tmp_path / name / f"{name}_it.py", line, PROBLEM, sides))
    run = solve(paths[0], "--problem", paths[1])
    assert [result["forward"]["status"] for result in run["results"]] == ["ok"] * 4
