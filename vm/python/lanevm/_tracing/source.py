"""Finds the syntax tree of a function, and makes sure that it is that of the code which Python would run."""

import ast
import copy
import dis
import functools
import itertools
import linecache
from collections.abc import Iterator
from types import CodeType, ModuleType

from .context import Object

# The instructions that name a variable, an attribute, a constant or an operator.
NAMING = frozenset(dis.hasconst + dis.hasname + dis.haslocal + dis.hasfree + dis.hascompare) | {
    code for name, code in dis.opmap.items() if name.startswith(("BINARY_", "UNARY_", "IS_", "CONTAINS_", "LOAD_SMALL"))
}


def codes_in(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if type(constant) is CodeType)


def last_line(code: CodeType) -> int:
    return max([line or 0 for _, _, line in code.co_lines()] + [last_line(inner) for inner in codes_in(code)])


def function_at(lines: list[str], code: CodeType) -> list[ast.FunctionDef]:
    """Parses only the function's own lines, which is many times quicker than its file."""
    first, end = code.co_firstlineno - 1, last_line(code)
    depth = len(lines[first]) - len(lines[first].lstrip())
    while end < len(lines) and lines[end][: depth + 1].strip()[:1] in ("", "#", ")", "]", "}"):
        end += 1
    before = "\n" * (first - 1) + "if 1:\n" if depth else "\n" * first
    node = ast.parse(before + "".join(lines[first:end])).body[0]
    node = node.body[0] if isinstance(node, ast.If) else node
    return [node] if isinstance(node, ast.FunctionDef) else []


@functools.lru_cache(maxsize=4)
def lambdas_in(text: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]


def enclosed(body: list[ast.stmt], variables: list[str], code: CodeType, imported: list[str]) -> CodeType:
    """Compiles `body` where these `variables` are free, and inside the class of `code`, which renames private names."""
    names = getattr(code, "co_qualname", "").split(".")
    classes = [own for own, after in itertools.pairwise(names) if "<locals>" not in (own, after)]
    owner = classes[-1] if classes and classes[-1].isidentifier() else "_"
    # Leading underscores do not count there, and keep the class from hiding the real one.
    text = "".join(f"import {name}\n" for name in imported)
    module = ast.parse(f"{text}def scope():\n {' = '.join([*variables, 'None'])}\n class ____{owner}: pass")
    module.body[-1].body[-1].body = body  # type: ignore[attr-defined]
    (scope,) = codes_in(compile(module, code.co_filename, "exec", dont_inherit=True))
    return next(codes_in(scope))


def exact_form(code: Object) -> Object:
    if type(code) is not CodeType:
        return type(code), sorted(map(repr, code)) if type(code) is frozenset else repr(code)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, counts, [*map(exact_form, code.co_consts)]


def loose_form(code: CodeType, skipped: set[int]) -> list[Object]:
    """What is named where. Unlike the instructions, that is the same whatever else the file holds."""
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end, 2)}
    form: list[Object] = []
    for own in dis.get_instructions(code):
        line, named = lines[own.offset], own.argval
        if own.opcode in NAMING and line not in skipped and own.opname != "MAKE_CELL" and named is not None:
            column = getattr(getattr(own, "positions", None), "col_offset", None)
            form.append((line, column, loose_form(named, skipped) if type(named) is CodeType else exact_form(named)))
    return form


def is_source(node: ast.FunctionDef | ast.Lambda, code: CodeType, namespace: dict[str, Object]) -> bool:
    statement = node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)
    modules = [name for name in code.co_names if isinstance(namespace.get(name), ModuleType) and name.isidentifier()]
    *_, own = codes_in(enclosed([statement], list(code.co_freevars), code, modules))
    if exact_form(own) == exact_form(code):
        return True
    # pytest rewrites each `assert` of a test's file.
    asserts = [own for own in ast.walk(node) if isinstance(own, ast.Assert) and "@pytest_ar" in namespace]
    skipped = {line for own in asserts for line in range(own.lineno, (own.end_lineno or 0) + 1)}
    return loose_form(own, skipped) == loose_form(code, skipped)


def definition(code: CodeType, namespace: dict[str, Object]) -> ast.FunctionDef | ast.Lambda | None:
    """A tree of its own for `code`, unless there is no source, or the file has changed since."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, namespace)
    try:
        if code.co_name != "<lambda>":
            return next((node for node in function_at(lines, code) if is_source(node, code, namespace)), None)
        candidates = (node for node in lambdas_in("".join(lines)) if node.lineno == code.co_firstlineno)
        found = next((node for node in candidates if is_source(node, code, namespace)), None)
    except (SyntaxError, IndexError, ValueError):
        return None
    return copy.deepcopy(found)
