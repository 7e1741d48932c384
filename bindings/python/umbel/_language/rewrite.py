"""Rewrites a function's syntax tree into calls of the `syntax` module, keeping the user's lines.

Locals live in a `Frame`, and the bodies of statements become functions of no arguments:

    if x > 0:            def __then__():
        y[i] = x     ->      __umbel__.assign(frame.read("x"), __umbel__.Chain(frame, "y", (False, frame.read("i"))))
                         __umbel__.branch(__umbel__.compare(frame.read("x"), ("Gt", lambda: 0)), __then__)
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

SYNTAX = "__umbel__"

Definition = ast.FunctionDef | ast.Lambda

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitOr: "or", ast.BitXor: "xor", ast.BitAnd: "and",
    ast.FloorDiv: "floordiv",
}  # fmt: skip

_REFUSED = {
    ast.Yield: "`yield`", ast.YieldFrom: "`yield`", ast.Await: "`await`", ast.AsyncFunctionDef: "`async`",
    ast.ClassDef: "a class definition", ast.Global: "`global`", ast.Try: "`try`",
}  # fmt: skip


class Refusal(Exception):
    """Syntax that a kernel cannot have, and its node."""


@dataclass
class _Names:
    """The names that a function, a lambda or a comprehension binds, and for a function the name of its frame."""

    names: set[str]
    frame: str | None = None
    first_parameter: str | None = None


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Without what lies in an inner function, or is a comprehension's target."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, Definition):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _bound_names(nodes: Iterable[ast.AST]) -> list[str]:
    names = []
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.MatchAs | ast.MatchStar) and node.name:
            names.append(node.name)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            names.append(node.rest)
    return list(dict.fromkeys(names))


def _parameters(arguments: ast.arguments) -> list[ast.arg]:
    listed = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [parameter for parameter in listed if parameter is not None]


def _takes(*names: str) -> ast.arguments:
    return ast.arguments(
        posonlyargs=[], args=[ast.arg(name) for name in names], kwonlyargs=[], kw_defaults=[], defaults=[]
    )


def _expression(value: Any) -> ast.expr:
    if isinstance(value, tuple | list):
        return ast.Tuple([_expression(member) for member in value], ast.Load())
    return value if isinstance(value, ast.expr) else ast.Constant(value)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(owner: ast.expr, path: str, *arguments: Any) -> ast.Call:
    for name in path.split("."):
        owner = ast.Attribute(owner, name, ast.Load())
    return ast.Call(owner, [_expression(argument) for argument in arguments], [])


def _syntax(path: str, *arguments: Any) -> ast.Call:
    return _call(_name(SYNTAX), path, *arguments)


def _later(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(_takes(), value)


def define(name: str, body: list[ast.stmt], *parameters: str) -> ast.FunctionDef:
    """A plain function."""
    made = ast.parse("def _(): pass").body[0]
    assert isinstance(made, ast.FunctionDef)
    made.name, made.args, made.body = name, _takes(*parameters), body or [ast.Pass()]
    del made.lineno
    return made


def place_at(node: ast.AST, like: Any) -> None:
    """Gives the new nodes in a tree the first line of another, since Python reports some by their last."""
    if "lineno" in node._attributes:
        if hasattr(node, "lineno"):
            return
        is_one_line = like.end_lineno == like.lineno
        position = (
            like.lineno,
            like.lineno,
            like.col_offset,
            like.end_col_offset if is_one_line else like.col_offset + 1,
        )
        for field, number in zip(("lineno", "end_lineno", "col_offset", "end_col_offset"), position, strict=True):
            setattr(node, field, number)
    for child in ast.iter_child_nodes(node):
        place_at(child, like)


class Rewriter(ast.NodeTransformer):
    """`owner` is the class in which the function is defined, whose private names Python mangles."""

    def __init__(self, owner: str | None) -> None:
        self.owner, self.numbers = owner, count()
        self.scopes: list[_Names] = []

    def fresh(self, stem: str) -> str:
        return f"__{stem}{next(self.numbers)}__"

    @property
    def frame(self) -> ast.Name:
        return next(_name(scope.frame) for scope in reversed(self.scopes) if scope.frame)

    def scope_of(self, name: str) -> _Names | None:
        return next((scope for scope in reversed(self.scopes) if name in scope.names), None)

    def visit(self, node: ast.AST) -> Any:
        if type(node) in _REFUSED or type(node).__name__ == "TryStar":
            raise Refusal(f"a kernel or callable cannot have {_REFUSED.get(type(node), '`try`')}", node)
        result = super().visit(node)
        if hasattr(node, "lineno"):
            for made in result if isinstance(result, list) else [result]:
                place_at(made, node)
        return result

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        visited = (self.visit(statement) for statement in statements)
        return [statement for result in visited for statement in (result if isinstance(result, list) else [result])]

    def with_bodies(self, path: str, *arguments: Any) -> list[ast.stmt]:
        """A call whose arguments may be the definitions of functions, or lists of statements."""
        bodies = [define(self.fresh("body"), part) if isinstance(part, list) else part for part in arguments]
        names = [_name(part.name) if isinstance(part, ast.FunctionDef) else part for part in bodies]
        return [*(part for part in bodies if isinstance(part, ast.FunctionDef)), ast.Expr(_syntax(path, *names))]

    def function(self, node: ast.FunctionDef) -> ast.FunctionDef:
        """Rewrites a function's body, and leaves its signature alone."""
        parameters = [parameter.arg for parameter in _parameters(node.args)]
        outer = {name for inner in _own_nodes(node.body) if isinstance(inner, ast.Nonlocal) for name in inner.names}
        frame = self.fresh("frame")
        self.scopes.append(_Names({*parameters, *_bound_names(node.body)} - outer, frame, next(iter(parameters), None)))
        arguments = ast.Dict([ast.Constant(name) for name in parameters], [_name(name) for name in parameters])
        body = define(self.fresh("body"), self.block(node.body))
        self.scopes.pop()
        start = ast.Assign([ast.Name(frame, ast.Store())], _syntax("Frame", arguments))
        node.body = [start, body, ast.Return(_syntax("run", _name(frame), _name(body.name)))]
        for statement in node.body:
            place_at(statement, node)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> list[ast.stmt]:
        name, node.args = node.name, self.visit(node.args)
        node.returns = node.returns and self.visit(node.returns)
        decorators, node.decorator_list = [self.visit(decorator) for decorator in node.decorator_list], []
        made: ast.expr = _syntax("nested", _name(name))
        for decorator in reversed(decorators):
            made = ast.Call(decorator, [made], [])
        return [self.function(node), *self.assign(ast.Name(name, ast.Store()), made)]

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        for name in node.names:
            if self.scope_of(name) is None:
                raise Refusal(f"a kernel or callable cannot assign to `{name}`, a variable of the host's", node)
        return ast.Pass()

    def inside(self, names: Iterable[str], node: Any) -> Any:
        self.scopes.append(_Names(set(names)))
        self.generic_visit(node)
        self.scopes.pop()
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        arguments, node.args = self.visit(node.args), _takes()
        self.inside((parameter.arg for parameter in _parameters(arguments)), node).args = arguments
        return node

    def visit_ListComp(self, node: Any) -> Any:
        first, node.generators[0].iter = self.visit(node.generators[0].iter), ast.Tuple([], ast.Load())
        self.inside(_bound_names(generator.target for generator in node.generators), node).generators[0].iter = first
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def attribute(self, name: str) -> str:
        is_private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{(self.owner or '').lstrip('_')}{name}" if is_private else name

    def chain(self, node: ast.expr) -> ast.expr:
        """A `Chain` for a name, an attribute or a subscript."""
        steps: list[Any] = []
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            is_attribute = isinstance(root, ast.Attribute)
            steps.insert(
                0,
                (
                    is_attribute,
                    self.attribute(root.attr) if isinstance(root, ast.Attribute) else self.visit(root.slice),
                ),
            )
            root = root.value
        scope = self.scope_of(root.id) if isinstance(root, ast.Name) else None
        if isinstance(root, ast.Name) and scope and scope.frame:
            return _syntax("Chain", _name(scope.frame), root.id, *steps)
        return _syntax("Chain", None, self.visit(root), *steps)

    def operand(self, node: ast.expr) -> Any:
        """What may be passed as `Mut`. A choice between variables is a `Chain` too, which refuses that."""
        is_chain = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.IfExp | ast.BoolOp)
        return self.chain(node) if is_chain else self.visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        scope = self.scope_of(node.id)
        if scope is None:
            return _syntax("outside", node)
        return _call(_name(scope.frame), "read", node.id) if scope.frame else node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        return _call(self.chain(node), "read")

    visit_Subscript = visit_Attribute

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        return _syntax("Slice", *(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
            first = next(scope.first_parameter for scope in self.scopes if scope.frame)
            return ast.Call(node.func, [_name("__class__"), self.visit_Name(_name(first or "self"))], [])
        listed = [("*", part.value) if isinstance(part, ast.Starred) else (None, part) for part in node.args]
        arguments = [
            (key, _later(self.operand(part)))
            for key, part in listed + [(k.arg or "**", k.value) for k in node.keywords]
        ]
        if isinstance(node.func, ast.Attribute):
            return _syntax("call_method", self.operand(node.func.value), self.attribute(node.func.attr), *arguments)
        return _syntax("call", self.visit(node.func), *arguments)

    def condition(self, node: ast.expr) -> Any:
        """An expression whose truth is all that matters, so that `n and x` need not have one type."""
        if not isinstance(node, ast.BoolOp):
            return self.visit(node)
        return self.join(node, [_syntax("truth", self.condition(value)) for value in node.values])

    def join(self, node: ast.BoolOp, values: Sequence[ast.expr]) -> ast.expr:
        result = values[0]
        for value in values[1:]:
            result = _syntax("both" if isinstance(node.op, ast.And) else "either", result, _later(value))
        place_at(result, node)
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self.join(node, [self.visit(value) for value in node.values])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return (
            _syntax("negate", self.condition(node.operand))
            if isinstance(node.op, ast.Not)
            else self.generic_visit(node)
        )

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        rest = (
            (type(op).__name__, _later(self.visit(right))) for op, right in zip(node.ops, node.comparators, strict=True)
        )
        return _syntax("compare", self.visit(node.left), *rest)

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return _syntax(
            "choose", self.condition(node.test), _later(self.visit(node.body)), _later(self.visit(node.orelse))
        )

    def frame_of(self, target: ast.Name) -> ast.Name:
        scope = self.scope_of(target.id)
        if scope is None or scope.frame is None:
            raise Refusal("a lambda in a kernel cannot assign; use a `def`", target)
        return _name(scope.frame)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return _call(self.frame_of(node.target), "set", node.target.id, self.visit(node.value))

    def assign(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if isinstance(target, ast.Name):
            return [ast.Expr(_call(self.frame_of(target), "set", target.id, value))]
        if not isinstance(target, ast.Tuple | ast.List):
            return [ast.Expr(_syntax("assign", value, self.chain(target)))]
        names, rest = [], []
        for part in target.elts:
            name = ast.Name(self.fresh("part"), ast.Store())
            names.append(ast.Starred(name, ast.Store()) if isinstance(part, ast.Starred) else name)
            rest += self.assign(part.value if isinstance(part, ast.Starred) else part, _name(name.id))
        if not any(isinstance(part, ast.Starred) for part in target.elts):
            value = _syntax("unpacked", value, len(names))
        return [ast.Assign([ast.Tuple(list(names), ast.Store())], value), *rest]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        name = self.fresh("value")
        stores = [statement for target in node.targets for statement in self.assign(target, _name(name))]
        return [ast.Assign([ast.Name(name, ast.Store())], self.visit(node.value)), *stores]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [ast.Pass()]
        return self.assign(
            node.target, _syntax("declared", _later(self.visit(node.annotation)), self.visit(node.value))
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        return ast.Expr(
            _call(self.chain(node.target), "update", _OPERATORS[type(node.op)], _later(self.visit(node.value)))
        )

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        return [
            ast.Expr(
                _call(self.frame_of(it), "delete", it.id)
                if isinstance(it, ast.Name)
                else _call(self.chain(it), "delete")
            )
            for it in node.targets
        ]

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        stores = (
            self.assign(ast.Name(name, ast.Store()), _syntax("outside", _name(name))) for name in _bound_names([node])
        )
        return [node, *(statement for store in stores for statement in store)]

    visit_ImportFrom = visit_Import

    def visit_With(self, node: ast.With) -> ast.stmt:
        body = self.block(node.body)
        for item in reversed(node.items):
            name = self.fresh("value")
            stores = self.assign(item.optional_vars, _name(name)) if item.optional_vars else []
            body = [ast.With([ast.withitem(self.visit(item.context_expr), ast.Name(name, ast.Store()))], stores + body)]
        return body[0]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        return self.with_bodies("branch", self.condition(node.test), self.block(node.body), self.block(node.orelse))

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        names, test = tuple(_bound_names([node.test, *node.body])), _later(self.condition(node.test))
        return self.with_bodies(
            "while_loop", self.frame, names, test, self.block(node.body), self.block(node.orelse) or None
        )

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        names, item = tuple(_bound_names(node.body)), self.fresh("item")
        body = define(self.fresh("body"), self.assign(node.target, _name(item)) + self.block(node.body), item)
        return self.with_bodies(
            "for_loop", self.frame, names, self.visit(node.iter), body, self.block(node.orelse) or None
        )

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Expr(_syntax("break_from", self.frame))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Expr(_syntax("continue_in", self.frame))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return ast.Expr(_syntax("return_from", self.frame, node.value and self.visit(node.value)))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        text = ast.unparse(node.test)
        return ast.Expr(
            _syntax("assertion", self.condition(node.test), text, node.msg and _later(self.visit(node.msg)))
        )

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        return node if node.exc is None else ast.Expr(_syntax("fail", self.visit(node.exc)))

    def pattern(self, node: ast.pattern) -> ast.expr:
        def each(patterns: Iterable[ast.pattern]) -> list[ast.expr]:
            return [self.pattern(pattern) for pattern in patterns]

        match node:
            case ast.MatchValue():
                return _syntax("patterns.value", self.visit(node.value))
            case ast.MatchSingleton():
                return _syntax("patterns.singleton", node.value)
            case ast.MatchOr():
                return _syntax("patterns.alternatives", each(node.patterns))
            case ast.MatchSequence():
                star = next((at for at, part in enumerate(node.patterns) if isinstance(part, ast.MatchStar)), None)
                return _syntax("patterns.sequence", each(node.patterns), star)
            case ast.MatchMapping():
                return _syntax(
                    "patterns.mapping", [self.visit(key) for key in node.keys], each(node.patterns), node.rest
                )
            case ast.MatchClass():
                named = ast.Dict([ast.Constant(name) for name in node.kwd_attrs], each(node.kwd_patterns))
                return _syntax("patterns.instance", self.visit(node.cls), each(node.patterns), named)
        inner = getattr(node, "pattern", None)
        return _syntax("patterns.capture", getattr(node, "name", None), inner and self.pattern(inner))

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        subject = self.fresh("subject")
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            pattern, guard = self.pattern(case.pattern), case.guard and _later(self.condition(case.guard))
            body = self.block(case.body)
            rest = self.with_bodies("patterns.case", self.frame, _name(subject), pattern, guard, body, rest)
            for statement in rest:
                place_at(statement, case.pattern)
        return [ast.Assign([ast.Name(subject, ast.Store())], self.visit(node.subject)), *rest]
