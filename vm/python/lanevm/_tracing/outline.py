"""Cuts a function into its branches and loops, which the builder runs, and the pieces between, which Python runs.

Each piece is a function without parameters, whose free variables are those of the whole.
"""

import ast
import inspect
import linecache
from collections.abc import Container, Iterator
from types import CodeType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .. import _native
from .context import Object
from .places import statement_place
from .rewrite import JUMP, LOAD, RETURNED, Rewriter, assignment, at, call, helper, parameters
from .source import codes_in, definition, enclosed

SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

# The variables that hold a loop's member, a condition with `:=`, and a context manager.
MEMBER, CONDITION, MANAGER = "lanevm_member", "lanevm_condition", "lanevm_manager"

# The places of all `while` loops.
WHILES: set[int] = set()

Step = tuple[Object, ...]


class Piece(NamedTuple):
    code: CodeType
    # The variables that it gets, and those that it gives. An expression gives its value instead.
    given: list[str]
    written: list[str] | None
    # The place of the `try` around it.
    attempt: int | None


class Outlined(NamedTuple):
    outline: _native.Outline
    pieces: list[Piece]
    # Takes the function's arguments, and gives the values of its parameters.
    binder: CodeType
    captured: tuple[str, ...]
    # The numbers of the pieces that give what is returned.
    returns: frozenset[int]
    # The places of the statements that may be left to Python, and of the `while` loops among them.
    choices: frozenset[int]
    whiles: frozenset[int]


def walk_scope(body: list[ast.stmt], *, into_loops: bool = True) -> Iterator[ast.AST]:
    """The statements of `body` and of its blocks, but not of the functions in it."""
    for node in body:
        yield node
        if (hasattr(node, "body") or hasattr(node, "cases")) and not isinstance(node, ast.FunctionDef | ast.ClassDef):
            is_skipped = not into_loops and isinstance(node, ast.For | ast.While)
            for block in ("orelse",) if is_skipped else ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from walk_scope(getattr(node, block, []), into_loops=into_loops)


def jumps_out(node: ast.Try) -> bool:
    return any(isinstance(own, ast.Return | ast.Break | ast.Continue) for own in walk_scope(node.body + node.orelse))


class Outliner:
    def __init__(self, code: CodeType, names: list[str], body: list[ast.stmt], left: Container[int]) -> None:
        self.code, self.left_to_python, self.first_parameter = code, left, next(iter(names), None)
        lines = linecache.getlines(code.co_filename)[body[0].lineno - 1 : body[-1].end_lineno]
        # Walking the tree is slow, so only a function whose text may have one is searched.
        nodes = (node for statement in body for node in ast.walk(statement))
        self.has_walrus = ":=" in "".join(lines) and any(isinstance(node, ast.NamedExpr) for node in nodes)
        self.globals = {name for node in walk_scope(body) if isinstance(node, ast.Global) for name in node.names}
        self.variables = set(names)
        self.functions: list[ast.stmt] = []
        # For each piece: what it reads, what it writes, and its `try`.
        self.pieces: list[tuple[list[str], list[str] | None, int | None]] = []
        self.attempt: int | None = None
        self.returns: set[int] = set()
        self.choices: set[int] = set()
        self.whiles: set[int] = set()

    def place(self, node: ast.stmt) -> int:
        return statement_place(self.code.co_filename, node.lineno, node.col_offset)

    def is_left(self, node: ast.stmt) -> bool:
        self.choices.add(self.place(node))
        return self.place(node) in self.left_to_python

    def rewriter(self) -> Rewriter:
        return Rewriter(self.first_parameter, self.has_walrus)

    def piece(self, rewriter: Rewriter, body: list[ast.stmt], *, is_value: bool = False) -> Step:
        model, names = body[0], rewriter.written
        written = sorted(names - self.globals - set(self.code.co_freevars))
        for kind, own in ((ast.Global, names & self.globals), (ast.Nonlocal, names - self.globals)):
            body = [at(model, kind(sorted(own))), *body] if own else body
        name = f"{self.code.co_name} {len(self.pieces)}"
        self.functions.append(at(model, ast.FunctionDef(name, parameters(model), body, [], None)))  # type: ignore[call-overload]
        self.variables.update(written)
        # It is cut down to the function's own variables once all are known.
        read = list(rewriter.read)
        self.pieces.append((read, None if is_value else written, self.attempt))
        return len(self.pieces) - 1, read

    def value(self, node: ast.expr, steps: list[Step], place: int, *, is_condition: bool = False) -> Step:
        """The piece for an expression. One that assigns becomes a statement in `steps`."""
        rewriter = self.rewriter()
        if rewriter.binds(node):
            steps += self.simple(assignment(node, CONDITION, node), place)
            node = at(node, ast.Name(CONDITION, LOAD))
        value = rewriter.condition(node) if is_condition else rewriter.visit(node)
        return self.piece(rewriter, [at(node, ast.Return(value))], is_value=True)

    def simple(self, node: ast.stmt, place: int) -> list[Step]:
        """A statement that Python runs whole. If it has blocks, it may not get to its assignments, and it may jump."""
        rewriter, has_blocks = (
            self.rewriter(),
            isinstance(node, ast.Try | ast.With | ast.Match) or hasattr(node, "handlers"),
        )
        body = [rewriter.visit(node)]
        if has_blocks:
            rewriter.read |= rewriter.written - {JUMP, RETURNED}
        if rewriter.jumps:
            body.insert(0, assignment(node, JUMP, at(node, ast.Constant(None))))
        piece = self.piece(rewriter, body)
        steps: list[Step] = [("run", place, piece, self.pieces[-1][1])]
        for kind in sorted(rewriter.jumps, key=repr):
            test = ast.Compare(at(node, ast.Name(JUMP, LOAD)), [ast.Eq()], [at(node, ast.Constant(kind.__name__))])
            jump = ast.Return(at(node, ast.Name(RETURNED, LOAD))) if kind is ast.Return else kind()
            steps += self.statement(at(node, ast.If(at(node, test), [at(node, jump)], [])))
        return steps

    def block(self, body: list[ast.stmt]) -> list[Step]:
        return [step for node in body for step in self.statement(node)]

    def statement(self, node: ast.stmt) -> list[Step]:
        place, steps = self.place(node), list[Step]()
        match node:
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.Expr(ast.Constant()):
                return []
            case ast.Break() | ast.Continue():
                return [(type(node).__name__.lower(), place)]
            case ast.Return():
                piece = self.value(node.value or at(node, ast.Constant(None)), steps, place)
                self.returns.add(piece[0])
                return [*steps, ("return", place, piece)]
            case ast.Raise():
                rewriter = self.rewriter()
                return [("raise", place, self.piece(rewriter, [rewriter.visit(node)]))]
            case ast.Assert():
                error = at(node, ast.Call(helper(node, "Assertion"), [node.msg] if node.msg else [], []))
                check = ast.If(at(node, ast.UnaryOp(ast.Not(), node.test)), [at(node, ast.Raise(error))], [])
                return self.statement(at(node, check)) if __debug__ else []
            case ast.If():
                piece = self.value(node.test, steps, place, is_condition=True)
                return [*steps, ("if", place, piece, self.block(node.body), self.block(node.orelse))]
            case ast.For():
                return self.counted(node, place)
            case ast.While():
                return self.repeated(node, place)
            case ast.Try() if not (node.finalbody and jumps_out(node)) and not self.is_left(node):
                # It is taken not to raise, until it does.
                outer, self.attempt = self.attempt, place
                steps, self.attempt = self.block(node.body), outer
                self.variables.update(self.bound_in(node.handlers))
                return steps + self.block(node.orelse + node.finalbody)
            case ast.With() if not self.is_left(node):
                return self.managed(node, place)
        return self.simple(node, place)

    def bound_in(self, nodes: list[ast.ExceptHandler]) -> set[str]:
        rewriter = self.rewriter()
        for node in nodes:
            rewriter.visit(node)
        return rewriter.written - self.globals - set(self.code.co_freevars)

    def counted(self, node: ast.For, place: int) -> list[Step]:
        jumps = any(isinstance(own, ast.Break | ast.Continue) for own in walk_scope(node.body, into_loops=False))
        steps, body = list[Step](), node.body
        source = self.value(call(node.iter, "source", node.iter, place, jumps), steps, place)
        if isinstance(node.target, ast.Name) and node.target.id not in (*self.globals, *self.code.co_freevars):
            target = node.target.id
        else:
            target, body = MEMBER, [at(node.target, ast.Assign([node.target], at(node, ast.Name(MEMBER, LOAD)))), *body]
        self.variables.add(target)
        return [*steps, ("for", place, target, source, self.block(body), self.block(node.orelse))]

    def repeated(self, node: ast.While, place: int) -> list[Step]:
        self.whiles.add(place)
        WHILES.add(place)
        is_unrolled = self.is_left(node)
        if not is_unrolled and not self.rewriter().binds(node.test):
            is_and = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
            tests = node.test.values if is_and else [node.test]  # type: ignore[attr-defined]
            tests = [own for own in tests if not (isinstance(own, ast.Constant) and own.value)]
            conditions = [self.value(own, [], place, is_condition=True) for own in tests]
            return [("while", place, conditions, self.block(node.body), self.block(node.orelse))]
        # The test moves into the body, and a variable tells its `break` from the others.
        ended, steps = f"lanevm_ended{place}", list[Step]()
        start, finish = (assignment(node, ended, at(node, ast.Constant(truth))) for truth in (False, True))
        test = at(node, ast.If(at(node, ast.UnaryOp(ast.Not(), node.test)), [finish, at(node, ast.Break())], []))
        steps, body = self.statement(start), self.block([test, *node.body])
        if is_unrolled:
            self.variables.add(MEMBER)
            steps.append(("for", place, MEMBER, self.value(call(node, "forever"), [], place), body, []))
        else:
            steps.append(("while", place, [], body, []))
        return steps + self.block(
            [at(node, ast.If(at(node, ast.Name(ended, LOAD)), node.orelse, []))] * bool(node.orelse)
        )

    def managed(self, node: ast.With, place: int) -> list[Step]:
        """A `with` whose managers have nothing to undo that matters, should a jump skip their ends."""
        first, last = list[ast.stmt](), list[ast.stmt]()
        for position, item in enumerate(node.items):
            name = f"{MANAGER}{place}_{position}"
            entered = call(node, "entered", at(node, ast.Name(name, LOAD)), place)
            first += [assignment(node, name, item.context_expr)]
            first += [at(node, ast.Assign([item.optional_vars], entered) if item.optional_vars else ast.Expr(entered))]
            last.insert(0, at(node, ast.Expr(call(node, "exited", at(node, ast.Name(name, LOAD))))))
        return self.block([*first, *node.body, *last])


def can_be_outlined(node: ast.FunctionDef, code: CodeType) -> bool:
    """Not if a function inside it assigns its variables, or if a class would rename those."""
    inner = (own for own in walk_scope(node.body) if isinstance(own, ast.FunctionDef))
    return not any(isinstance(part, ast.Nonlocal) for own in inner for part in ast.walk(own)) and not any(
        "__" in name[1:-2] and name.startswith("_") for name in code.co_varnames + code.co_cellvars
    )


def outline(code: CodeType, namespace: dict[str, Object], left: Container[int]) -> Outlined | None:
    node = None if code.co_flags & SUSPENDS else definition(code, namespace)
    if node is None or (isinstance(node, ast.FunctionDef) and not can_be_outlined(node, code)):
        return None
    body: list[ast.stmt] = node.body if isinstance(node, ast.FunctionDef) else [at(node.body, ast.Return(node.body))]
    signature = node.args
    every = [*signature.posonlyargs, *signature.args, signature.vararg, *signature.kwonlyargs, signature.kwarg]
    names = [own.arg for own in every if own]
    outliner = Outliner(code, names, body, left)
    steps = outliner.block(body)

    for own in filter(None, every):
        own.annotation = None
    signature.defaults, signature.kw_defaults = [], [None] * len(signature.kwonlyargs)
    values = at(node, ast.Tuple([at(node, ast.Name(name, LOAD)) for name in names], LOAD))
    binder = at(node, ast.Expr(at(node, ast.Lambda(signature, values))))
    variables = sorted(outliner.variables.union(code.co_freevars))
    codes = {own.co_name: own for own in codes_in(enclosed([*outliner.functions, binder], variables, code, []))}

    captured, pieces = tuple(name for name in code.co_cellvars if name in outliner.variables), []
    for number, (read, written, attempt) in enumerate(outliner.pieces):
        read[:] = sorted(outliner.variables.intersection(read))
        pieces.append(Piece(codes[f"{code.co_name} {number}"], [*read, *captured], written, attempt))
    place = statement_place(code.co_filename, node.lineno, node.col_offset)
    native = _native.Outline(code.co_name, place, names, list(captured), steps)
    sets = map(frozenset, (outliner.returns, outliner.choices, outliner.whiles))
    return Outlined(native, pieces, codes["<lambda>"], captured, *sets)


KNOWN: WeakKeyDictionary[CodeType, dict[tuple[str, frozenset[int]], Outlined | None]] = WeakKeyDictionary()


def outlined(code: CodeType, namespace: dict[str, Object], left: set[int], *, unrolls: bool) -> Outlined | None:
    """`None` if only Python can run `code`. The statements at the places `left` are Python's, and maybe every `while`."""
    known = KNOWN.setdefault(code, {})

    def variant(chosen: frozenset[int]) -> Outlined | None:
        if (code.co_filename, chosen) not in known:
            known[code.co_filename, chosen] = outline(code, namespace, chosen)
        return known[code.co_filename, chosen]

    plain = variant(frozenset())
    return plain and variant(plain.choices & left | (plain.whiles if unrolls else frozenset()))
