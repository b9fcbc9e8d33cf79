"""The runtime is right under any setting of OpenMP, after a fork, and on shared memory."""

import json
import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
import side_runs

import opperf
from opperf import autograd, nd

HEAD = f"""
import multiprocessing, os, sys, threading, time
sys.path[:0] = {sys.path!r}
import opperf
from opperf import nd

def least_of_a_product(dtype="float32"):
    ones = nd.ones((512, 512), dtype=dtype)
    return int(nd.dot(ones, ones).asnumpy().min())
"""
SHORT_TEAMS = [
    {"OMP_THREAD_LIMIT": "1"},
    {"OMP_THREAD_LIMIT": "2", "OMP_NUM_THREADS": "4"},
    {"OMP_DYNAMIC": "true", "OMP_NUM_THREADS": str(4 * os.cpu_count())},
    {"OMP_MAX_ACTIVE_LEVELS": "0"},
]


def output_of(program, **variables):
    command = [sys.executable, "-W", "ignore", "-c", HEAD + textwrap.dedent(program)]
    variables = {**os.environ, "OMP_WAIT_POLICY": "passive", **variables}
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("variables", SHORT_TEAMS, ids=str)
def test_a_product_is_whole_on_a_short_team(variables):
    program = "print(least_of_a_product(), least_of_a_product('float64'))"
    assert output_of(program, **variables) == "512 512\n"


def test_a_run_says_how_many_threads_it_was_allowed():
    done = side_runs.opperf("dot", "--suite", "smoke", "-f", "json", OMP_THREAD_LIMIT="1")
    results = json.loads(done.stdout)["results"]
    assert {(each["threads"], each["forward"]["check"]) for each in results} == {(1, "passed")}
    assert "OMP_THREAD_LIMIT" in side_runs.refusal("dot", "--threads", 2, OMP_THREAD_LIMIT="1")


def test_a_forked_pool_goes_on_working():
    program = """
        def task(dtype):
            x = nd.zeros(1)
            opperf.to_async(lambda a: a.__iadd__(1))(x)
            return least_of_a_product(dtype) + int(x.asscalar())

        print(task("float32"))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(task, ["float32", "float64"]))
        print(task("float64"))
    """
    assert output_of(program, OMP_NUM_THREADS="2") == "513\n[513, 513]\n513\n"


def test_a_fork_in_the_middle_of_a_call_is_named():
    program = """
        release = threading.Event()
        opperf.to_async(lambda a: release.wait())(nd.zeros(1))
        if os.fork() == 0:
            try:
                least_of_a_product()
            except opperf.OpperfError as error:
                print(error)
        else:
            os.wait()
            release.set()
    """
    assert "was forked while calls were running" in output_of(program)


def add_late(array):
    def slowly(x):
        time.sleep(0.1)
        x += 1

    opperf.to_async(slowly)(array)


def test_arrays_over_the_same_memory_are_ordered():
    memory = np.zeros(8, dtype=np.float32)
    left, right = nd.from_dlpack(memory[:4]), nd.from_dlpack(memory[4:])
    add_late(right)
    middle = nd.from_dlpack(memory[3:5])
    assert middle.asnumpy().tolist() == [0, 1]
    add_late(middle)
    assert (left.asnumpy()[3], right.asnumpy()[0]) == (1, 2)


def test_an_array_is_ordered_with_a_part_that_came_back():
    x = nd.zeros(4)
    part = nd.from_dlpack(np.from_dlpack(x)[1:3])
    add_late(x)
    assert part.asnumpy().tolist() == [1, 1]


def test_autograd_notices_a_write_through_another_array():
    memory = np.ones(4, dtype=np.float32)
    x = nd.from_dlpack(memory)
    x.attach_grad()
    with autograd.record():
        y = nd.square(x)
    nd.from_dlpack(memory)[:] = 5
    with pytest.raises(opperf.OpperfError, match="square"):
        y.backward()
