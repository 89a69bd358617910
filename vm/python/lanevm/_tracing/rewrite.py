"""Rewrites the expressions in which Python would ask for a stand-in's truth or identity, as calls of `control`."""

import ast
from typing import TypeVar

from .context import Object

# The global name under which rewritten code finds the module `control`.
CONTROL = "__lanevm__"

# The variables by which a piece says that it has jumped, and what it returns.
JUMP, RETURNED = "lanevm_jump", "lanevm_returned"

RELATIONS = {
    ast.Is: ("identical", False),
    ast.IsNot: ("identical", True),
    ast.In: ("contained", False),
    ast.NotIn: ("contained", True),
    ast.Eq: ("equal", False),
    ast.NotEq: ("unequal", False),
}

LOAD, STORE = ast.Load(), ast.Store()

Node = TypeVar("Node", bound=ast.AST)


def at(model: ast.AST, node: Node) -> Node:
    own, place = node.__dict__, model.__dict__
    own["lineno"], own["col_offset"] = place["lineno"], place["col_offset"]
    own["end_lineno"], own["end_col_offset"] = place["end_lineno"], place["end_col_offset"]
    return node


def parameters(model: ast.AST, *names: str) -> ast.arguments:
    return ast.arguments([], [at(model, ast.arg(name)) for name in names], None, [], [], None, [])


def helper(model: ast.AST, name: str) -> ast.expr:
    return at(model, ast.Attribute(at(model, ast.Name(CONTROL, LOAD)), name, LOAD))


def call(model: ast.AST, name: str, *arguments: ast.expr | int) -> ast.expr:
    values = [own if isinstance(own, ast.expr) else at(model, ast.Constant(own)) for own in arguments]
    return at(model, ast.Call(helper(model, name), values, []))


def assignment(model: ast.AST, name: str, value: ast.expr) -> ast.stmt:
    return at(model, ast.Assign([at(model, ast.Name(name, STORE))], value))


def later(value: ast.expr) -> ast.expr:
    return at(value, ast.Lambda(parameters(value), value))


class Rewriter(ast.NodeTransformer):
    """Rewrites one piece of a function, and notes its variables and its jumps."""

    def __init__(self, first_parameter: str | None, has_walrus: bool) -> None:
        self.first_parameter, self.has_walrus = first_parameter, has_walrus
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.jumps: set[type[ast.stmt]] = set()
        # The comprehensions, lambdas and loops that are open.
        self.comprehensions = self.lambdas = self.loops = 0

    def binds(self, *nodes: ast.AST) -> bool:
        """Whether they have a `:=`, which would mean something else inside a lambda."""
        return self.has_walrus and any(isinstance(inner, ast.NamedExpr) for node in nodes for inner in ast.walk(node))

    def condition(self, node: ast.expr) -> ast.expr:
        """Gives a `bool`, or a stand-in whose truth is meant."""
        node = self.unchained(node)
        if isinstance(node, ast.BoolOp) and not self.binds(*node.values[1:]):
            return self.joined(
                "both" if isinstance(node.op, ast.And) else "either", [*map(self.condition, node.values)]
            )
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return call(node, "negated", self.condition(node.operand))
        return call(node, "truth", self.visit(node))

    def joined(self, name: str, operands: list[ast.expr]) -> ast.expr:
        first, *rest = operands
        return call(first, name, first, later(self.joined(name, rest))) if rest else first

    def unchained(self, node: ast.expr) -> ast.expr:
        """`a < b < c` as `a < b and b < c`, in which `b` is still evaluated once."""
        if not isinstance(node, ast.Compare) or len(node.ops) == 1 or self.binds(*node.comparators[1:]):
            return node
        left, middle, *rest = node.left, *node.comparators
        is_plain = isinstance(middle, ast.Name | ast.Constant)
        names = [f"lanevm_left{len(rest)}", f"lanevm_middle{len(rest)}"]
        first, second = [left, middle] if is_plain else [at(node, ast.Name(name, LOAD)) for name in names]
        tests = [ast.Compare(first, node.ops[:1], [second]), ast.Compare(second, node.ops[1:], rest)]
        both = at(node, ast.BoolOp(ast.And(), [at(node, test) for test in tests]))
        return (
            both
            if is_plain
            else at(node, ast.Call(at(node, ast.Lambda(parameters(node, *names), both)), [left, middle], []))
        )

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """The commonest node, for which the generic visit is slow."""
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not isinstance(node.ctx, ast.Store):
            self.read.add(node.id)
        if not isinstance(node.ctx, ast.Load) and not self.comprehensions and not self.lambdas:
            self.written.add(node.id)
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        if not self.lambdas:
            self.written.add(node.target.id)
            self.read.add(node.target.id)
        return self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if self.binds(*node.values[1:]):
            return self.generic_visit(node)
        return self.joined(
            "conjunction" if isinstance(node.op, ast.And) else "disjunction", [*map(self.visit, node.values)]
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self.condition(node) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if self.binds(node.body, node.orelse):
            return self.generic_visit(node)
        arms = later(self.visit(node.body)), later(self.visit(node.orelse))
        return call(node, "chosen", self.condition(node.test), *arms)

    def visit_Compare(self, node: ast.Compare) -> Object:
        if (unchained := self.unchained(node)) is not node:
            return self.visit(unchained)
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in RELATIONS:
            return node
        name, is_negated = RELATIONS[type(node.ops[0])]
        relation = call(node, name, node.left, node.comparators[0])
        return call(node, "negated", relation) if is_negated else relation

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self.first_parameter:
            node.args = [at(node, ast.Name(name, LOAD)) for name in ("__class__", self.first_parameter)]
        self.generic_visit(node)
        node.func = call(node.func, "callee", node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_position = isinstance(node.ctx, ast.Load) and not isinstance(
            node.slice, ast.Slice | ast.Tuple | ast.Constant
        )
        self.generic_visit(node)
        return call(node, "member", node.value, node.slice) if is_position else node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.lambdas += 1
        self.generic_visit(node)
        self.lambdas -= 1
        return node

    def visit_ListComp(self, node: ast.AST) -> ast.AST:
        self.comprehensions += 1
        self.generic_visit(node)
        self.comprehensions -= 1
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Its body is rewritten when it is called."""
        self.written.add(node.name)
        for own in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            own.annotation = None
        node.args, node.returns = self.visit(node.args), None
        node.decorator_list = [*map(self.visit, node.decorator_list), helper(node, "defined")]
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if isinstance(node.target, ast.Name):
            self.read.add(node.target.id)
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Object:
        return self.visit(at(node, ast.Assign([node.target], node.value) if node.value else ast.Pass()))

    def visit_Global(self, node: ast.AST) -> ast.AST:
        return at(node, ast.Pass())

    visit_Nonlocal = visit_Global

    def visit_alias(self, node: ast.alias) -> ast.AST:
        self.written.add(node.asname or node.name.partition(".")[0])
        return node

    def visit_ExceptHandler(self, node: ast.AST) -> ast.AST:
        self.written.update(filter(None, [getattr(node, "name", None), getattr(node, "rest", None)]))
        return self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_MatchMapping = visit_ExceptHandler

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        self.visit(node.value)
        return node

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        otherwise, node.orelse = node.orelse, []
        self.loops += 1
        self.generic_visit(node)
        self.loops -= 1
        node.orelse = self.generic_visit(ast.Module(otherwise, [])).body  # type: ignore[attr-defined]
        return node

    visit_While = visit_For

    def visit_Return(self, node: ast.Return | ast.Break | ast.Continue) -> Object:
        """A jump out of a statement that Python runs whole."""
        if self.loops and not isinstance(node, ast.Return):
            return node
        self.jumps.add(type(node))
        value = getattr(node, "value", None) or at(node, ast.Constant(None))
        noted = [assignment(node, RETURNED, value), assignment(node, JUMP, at(node, ast.Constant(type(node).__name__)))]
        return [*map(self.visit, noted), at(node, ast.Return())]

    visit_Break = visit_Continue = visit_Return
