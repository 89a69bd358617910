"""Serves one Python peer to the harness: `worker.py PEER`. The protocol is that of src/worker/protocol.rs."""

import gc
import importlib
import json
import mmap
import os
import sys
from io import BufferedReader
from itertools import repeat
from time import perf_counter_ns
from typing import Any, BinaryIO

import numpy as np
from variants import Array, ByName, RefusalError, Variant

PROTOCOL = 1
HUGE_PAGE = 2 << 20


def allocate(slots: list[dict[str, Any]]) -> list[Array]:
    """Lays the arrays out as the harness does in its own process."""
    sizes = [int(np.prod(slot["shape"])) * np.dtype(slot["dtype"]).itemsize for slot in slots]
    length = slots[-1]["offset"] + sizes[-1] + 2 * HUGE_PAGE
    pages = mmap.mmap(-1, length) if sys.platform == "win32" else mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux" and os.path.exists("/sys/kernel/mm/transparent_hugepage"):
        pages.madvise(mmap.MADV_HUGEPAGE)
    arena = np.frombuffer(pages, np.uint8)
    arena = arena[-arena.ctypes.data % HUGE_PAGE :]
    return [
        arena[slot["offset"] :][:size].view(slot["dtype"]).reshape(slot["shape"])
        for slot, size in zip(slots, sizes, strict=True)
    ]


def raw(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def time_batch(variant: Variant, operations: int) -> int:
    if variant.timer:
        return variant.timer(operations)
    call, turns = variant.call, repeat(None, operations)
    start = perf_counter_ns()
    for _ in turns:
        call()
    variant.wait()
    return perf_counter_ns() - start


class Server:
    def __init__(self, name: str, requests: BufferedReader, replies: BinaryIO) -> None:
        self.peer = importlib.import_module(f"peer_{name}")
        self.requests, self.replies = requests, replies
        self.close()

    def close(self) -> dict[str, Any]:
        self.variants: list[Variant] = []
        self.out: Array = np.empty(0)
        self.initial = self.out
        gc.collect(0)
        return {}

    def load(self, kernel: str, slots: list[dict[str, Any]]) -> dict[str, Any]:
        arrays = allocate(slots)
        for array in arrays:
            self.requests.readinto(raw(array))
        self.out, self.initial = arrays[-1], arrays[-1].copy()
        inputs = [array[()] if array.ndim == 0 else array for array in arrays[:-1]]
        bind = self.peer.KERNELS[kernel]
        if isinstance(bind, ByName):
            self.variants = bind.variants({slot["name"]: x for slot, x in zip(slots, inputs, strict=False)}, self.out)
        else:
            self.variants = bind(*inputs, self.out)
        return {"variants": len(self.variants), "compile_ns": self.variants[0].compile_ns if self.variants else None}

    def result(self, variant: int) -> dict[str, Any]:
        self.out[...] = self.initial
        self.variants[variant].call()
        own = self.variants[variant].fetch()
        result = self.out if own is None else np.asarray(own, self.out.dtype, order="C")
        return {"bytes": result.nbytes, "payload": raw(result)}

    def time(self, variant: int, operations: int, batches: int) -> dict[str, Any]:
        gc.disable()
        times = [time_batch(self.variants[variant], operations) for _ in range(batches)]
        gc.enable()
        return {"times_ns": times}

    def serve(self) -> None:
        send(self.replies, {"protocol": PROTOCOL, "version": self.peer.VERSION, "names": list(self.peer.KERNELS)})
        handlers: dict[str, Any] = {"load": self.load, "result": self.result, "time": self.time, "close": self.close}
        while line := self.requests.readline():
            request = json.loads(line)
            try:
                reply = handlers[request.pop("do")](**request)
            except RefusalError as error:
                reply = {"refusal": str(error)}
            except Exception as error:  # noqa: BLE001 (whatever a library raises is reported for that benchmark alone)
                reply = {"error": f"{type(error).__name__}: {error}"}
            send(self.replies, reply)


def send(replies: BinaryIO, reply: dict[str, Any]) -> None:
    payload = reply.pop("payload", b"")
    replies.write(b"\n@lanevm-bench " + json.dumps(reply).encode() + b"\n")
    replies.write(payload)
    replies.flush()


def main() -> None:
    # What a library prints must not reach the pipe that carries results.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        server = Server(sys.argv[1], os.fdopen(0, "rb"), replies)
    except ImportError as error:
        send(replies, {"error": str(error)})
    else:
        server.serve()


if __name__ == "__main__":
    main()
