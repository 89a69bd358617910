"""Kernels, models and traced functions in Dask's tasks."""

import os
import re

import dask
import dask.array as da
import lanevm
import numpy as np
import pytest
from distributed import Client, LocalCluster

GRID = np.random.default_rng(0).random((96, 120), np.float32)


def threads_of_a_launch():
    return lanevm._settings.machine(None, "auto", None).threads()


def compilations():
    return lanevm._native.compilations()


@pytest.fixture(scope="module")
def client():
    # The scheduler serves a health page even without a dashboard, by default on every interface.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    # Without this, the workers would be held to one thread by their environment alone.
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 8}),
        LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_two_workers_give_the_bits_of_one_process_and_compile_once(client, examples, classifier):
    softmax = lanevm.load(examples / "programs/softmax.lasm")

    @lanevm.jit
    def diffuse(u):
        return u + 0.1 * np.tanh(np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)

    def rows(block):
        return softmax(x=block)["y"]

    def scores(block):
        return classifier(x=block)["scores"]

    meta, points = np.empty((0, 0), np.float32), GRID.reshape(-1, 2)
    jobs = [
        (da.from_array(GRID, (24, 60)).map_overlap(diffuse, depth=1, boundary="periodic", meta=meta), diffuse(GRID)),
        (da.from_array(GRID, (8, -1)).map_blocks(rows, meta=meta), rows(GRID)),
        (da.from_array(points, (480, 2)).map_blocks(scores, chunks=(480, 3), meta=meta), scores(points)),
    ]
    for chunked, expected in jobs:
        before = client.run(compilations)
        for _ in range(2):
            assert chunked.compute(scheduler=client).tobytes() == expected.tobytes()
        compiled = [count - before[worker] for worker, count in client.run(compilations).items()]
        assert len(compiled) == 2 and max(compiled) == 1
    for worker in before:
        assert client.submit(os.getpid, workers=worker, pure=False).result() != os.getpid()
        assert client.submit(threads_of_a_launch, workers=worker, pure=False).result() == 1


def test_local_schedulers_that_run_tasks_side_by_side_get_one_thread_for_each():
    task = dask.delayed(threads_of_a_launch)()
    assert task.compute(scheduler="threads") == task.compute(scheduler="processes", num_workers=1) == 1
    assert task.compute(scheduler="synchronous") == threads_of_a_launch()


def test_the_manuals_stencil(client, examples):
    names = {}
    with client.as_current(), dask.config.set(scheduler=client):
        for code in re.findall(r"```python\n(.*?)```", (examples.parents[1] / "docs/dask.md").read_text(), re.DOTALL):
            exec(code.replace("vm/examples", str(examples)), names)  # noqa: S102
        assert names["result"].tobytes() == names["diffuse"](names["diffuse"](names["grid"].compute())).tobytes()
