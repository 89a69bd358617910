"""Numbers for the places in the user's code. They are the lines of a traced function's program."""

import functools
import os
import sys
import threading
from types import CodeType

import numpy as np

# Statements have the same numbers in every trace. Each trace numbers its operations from here on.
FIRST_OPERATION = 1 << 30

# LaneVM and NumPy, and Python's own library, in which no packages lie.
INTERNAL = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep, "<frozen ")
STANDARD = os.path.dirname(os.__file__)

STATEMENTS: list[tuple[str, int]] = [("", 0)]
NUMBERS: dict[tuple[str, int, int], int] = {}
LOCK = threading.Lock()


@functools.cache
def is_internal(file: str) -> bool:
    return file.startswith(INTERNAL) or (file.startswith(STANDARD) and "-packages" not in file)


def statement_place(file: str, line: int, column: int) -> int:
    with LOCK:
        number = NUMBERS.setdefault((file, line, column), len(STATEMENTS))
        if number == len(STATEMENTS):
            STATEMENTS.append((file, line))
    return number


class Places:
    """Those of one trace."""

    def __init__(self, start: CodeType, function: CodeType | None) -> None:
        # The code that starts the trace, and that of the traced function.
        self.start, self.function = start, function
        # An offset stands for its line, which takes long to find in a long function.
        self.operations: list[tuple[CodeType, int]] = []

    def of(self, code: CodeType, offset: int) -> int:
        if not self.operations or self.operations[-1][0] is not code or self.operations[-1][1] != offset:
            self.operations.append((code, offset))
        return FIRST_OPERATION + len(self.operations) - 1

    def here(self) -> int:
        """That of the innermost caller outside LaneVM and NumPy."""
        frame = sys._getframe(1)
        while is_internal(frame.f_code.co_filename) and frame.f_back:
            if frame.f_code is self.start and self.function:
                return self.of(self.function, 0)
            frame = frame.f_back
        return self.of(frame.f_code, frame.f_lasti)

    def of_exception(self, error: BaseException) -> int:
        found, traceback = None, error.__traceback__
        while traceback:
            found = found if is_internal(traceback.tb_frame.f_code.co_filename) else traceback
            traceback = traceback.tb_next
        return self.of(found.tb_frame.f_code, found.tb_lasti) if found else self.here()

    def line(self, place: int) -> tuple[str, int] | None:
        if place < FIRST_OPERATION:
            return STATEMENTS[place] if 0 < place < len(STATEMENTS) else None
        code, offset = self.operations[place - FIRST_OPERATION]
        lines = (line for _, end, line in code.co_lines() if offset < end and line is not None)
        return code.co_filename, next(lines, code.co_firstlineno)
