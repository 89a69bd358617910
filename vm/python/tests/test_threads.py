"""The GIL, shared kernels, Ctrl-C and `fork`."""

import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import lanevm
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has neither signals nor fork")

# It spins until another thread sets its flag, which that one can do only if the GIL is free.
WAITING = """.program waiting
.inout started i64[]
.in flag i64[n]
STG started[], 1
LOOP i, 0x4000000000000000
  REM at, i, n
  LDG set, flag[at]
  SET.NE stop, set, 0
  BREAK stop
END"""

GATHER = """.program gather
.in table i64[m]
.in places i64[n]
.out found i64[n]
LOOP.PAR i, n
  LDG at, places[i]
  LDG value, table[at]
  STG found[i], value
END"""


def once_started(started, action):
    def wait():
        while not started:
            pass
        action()

    threading.Thread(target=wait, daemon=True).start()


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def test_other_threads_run_during_a_launch():
    started, flag = np.array(0), np.zeros(3, int)
    once_started(started, lambda: flag.fill(1))
    assert lanevm.assemble(WAITING, engine="interpreter", timeout=60)(started, flag)["started"] == 1


@pytest.mark.parametrize("engine", ["interpreter", "auto"])
def test_a_subscript_that_another_thread_changes_never_leaves_its_buffer(engine):
    gather = lanevm.assemble(GATHER, engine=engine, threads=1)
    table, places, done = np.full(4, 7), np.zeros(1 << 16, int), threading.Event()

    def meddle():
        while not done.is_set():
            places[::1000] = 1 << 40
            places.fill(0)

    with ThreadPoolExecutor() as pool:
        pool.submit(meddle)
        try:
            for _ in range(300):
                with contextlib.suppress(lanevm.OutOfRangeError):
                    assert (gather(table, places)["found"] == 7).all()
        finally:
            done.set()


def test_threads_share_kernels(saxpy, classifier):
    norm = lanevm.jit(lambda x: np.sqrt((x * x).sum()))

    def work(k):
        x, y = np.full(k * k, 1, np.float32), np.zeros(k * k, np.float32)
        saxpy(k, x, y)
        return (y == k).all() and norm(x) == k and classifier(np.full((k, 2), 5, np.float32))["label"].sum() == 2 * k

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 400)))


def test_a_thread_that_traces_holds_up_no_other_function_or_pickle(saxpy):
    x, inside, done = np.ones(3), threading.Event(), threading.Event()

    @functools.cache
    def step(dtype):
        if dtype == np.float32:
            inside.set()
            assert done.wait(60)
        return 1

    stalling = lanevm.jit(lambda x: x + step(x.dtype))

    stalling(x)
    with ThreadPoolExecutor(1) as pool:
        tracing = pool.submit(stalling, x.astype(np.float32))
        assert inside.wait(60)
        assert stalling(x)[0] == lanevm.jit(np.add)(x, x)[0] == 2
        assert pickle.loads(pickle.dumps(saxpy)).signature == saxpy.signature
        done.set()
        assert tracing.result()[0] == 2


def test_other_threads_run_while_a_short_launch_compiles():
    def has_let_another_run(attempt):
        steps = f"ADD v, v, {attempt}\nXOR v, v, i\n" * 300
        kernel = lanevm.assemble(
            f".program p\n.in x i64[m]\n.out y i64[4]\nLOOP i, 4\nLDG v, x[i]\n{steps}STG y[i], v\nEND"
        )
        long, short, gate, ran = np.ones(4, int), np.ones(3, int), threading.Lock(), []
        kernel(long)
        with gate:
            other = threading.Thread(target=lambda: ran.append(gate.acquire()))
            other.start()
        # Only for an argument that is too short is the form compiled that checks each subscript.
        with pytest.raises(lanevm.OutOfRangeError):
            kernel(short)
        seen = bool(ran)
        other.join()
        return seen

    interval = sys.getswitchinterval()
    sys.setswitchinterval(600)
    try:
        assert any(has_let_another_run(attempt) for attempt in range(1, 100))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("engine", ["auto", "interpreter"])
def test_ctrl_c_stops_a_launch_each_time(engine):
    kernel = lanevm.assemble(WAITING, engine=engine, timeout=60)
    for _ in range(2):
        # As a notebook does before each cell.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        once_started(started := np.array(0), interrupt)
        with pytest.raises(KeyboardInterrupt):
            kernel(started, np.zeros(3, int))
        assert kernel(started, np.ones(3, int))["started"] == 1


@pytest.mark.parametrize("text", ["sin(arange(2**44)).max()", "zeros(int(sin(arange(2**44)).max()))"])
def test_ctrl_c_stops_an_expression_and_its_search_for_a_size(text):
    timer = threading.Timer(0.3, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            lanevm.evaluate(text, timeout=60)
    finally:
        timer.cancel()


def test_ctrl_c_stops_compiling():
    # Each line differentiates all that comes before it, so the whole takes minutes.
    text = "_y = x\n" + "_y = _y + 1\n" * 20_000 + "_g = grad(sum(_y), w)\n" * 20_000 + "_g"
    timer, before = threading.Timer(0.3, interrupt), lanevm._native.compilations()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            lanevm.evaluate(text, x=np.ones(2), w=np.ones(2))
    finally:
        timer.cancel()
    assert lanevm._native.compilations() == before


def test_after_a_handler_that_raises_nothing_a_launch_is_repeated_if_it_can_be():
    started, flag = np.array(0), np.zeros(3, int)
    previous = signal.signal(signal.SIGINT, lambda *_: flag.fill(1))
    try:
        once_started(started, interrupt)
        with pytest.raises(lanevm.CancelledError):
            lanevm.assemble(WAITING, timeout=60)(started, flag)
        started[...] = flag[...] = 0
        once_started(started, interrupt)
        assert lanevm.assemble(WAITING.replace(".inout", ".out"), timeout=60)(started, flag)["started"] == 1
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_children_work_that_are_forked_while_a_thread_compiles(counting):
    endless, x, over = lanevm.assemble(counting, timeout=0.01), np.ones(1 << 21), threading.Event()

    def work(k):
        assert lanevm.evaluate(f"(x * {k}).sum()", x=x) == lanevm.jit(lambda x: (x * k).sum())(x) == k << 21
        with pytest.raises(lanevm.TimedOutError):
            endless()

    def keep_compiling():
        for k in range(100, 1 << 30):
            if over.is_set():
                break
            lanevm.jit(lambda x, k=k: np.tanh(x + k))(x[:9])

    work(1)
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(keep_compiling)
        children = [multiprocessing.get_context("fork").Process(target=work, args=(k,), daemon=True) for k in range(8)]
        for child in children:
            child.start()
        over.set()
        compiling.result()
    assert [child.join(60) or child.exitcode for child in children] == [0] * 8


@pytest.mark.parametrize(
    ("variables", "count"), [({"OMP_NUM_THREADS": "3,1"}, 3), ({"OMP_NUM_THREADS": "3", "LANEVM_NUM_THREADS": "5"}, 5)]
)
def test_the_environment_sets_the_default_thread_count(variables, count):
    code = "import lanevm; print(lanevm._settings.machine(None, 'auto', None).threads())"
    assert int(subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)) == count
