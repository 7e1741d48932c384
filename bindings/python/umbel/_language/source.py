"""A function's source, and its traced form."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import linecache
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .._errors import CompileError
from .annotations import evaluate, names_around
from .rewrite import SYNTAX, Refusal, Rewriter, define, place_at

_ATTRIBUTE = "__umbel_source__"


@dataclass(frozen=True)
class Source:
    """What tracing needs of a function that its code does not hold."""

    text: str
    """Its whole file or cell, as that was when the function was defined."""
    names: dict[str, Any]
    """The locals around it that its annotations may name."""


def capture_source(function: Any) -> Source:
    """Reads a function's source now, and keeps it with the function."""
    if _ATTRIBUTE not in vars(function) or hasattr(function, "__wrapped__"):
        code, text, names = function.__code__, "", {}
        if SYNTAX not in code.co_freevars:
            linecache.checkcache(code.co_filename)
            lines = linecache.getlines(code.co_filename, function.__globals__)
            text = _joined(tuple(lines))
            if around := names_around():
                words = set(re.findall(r"\w+", "".join(inspect.getblock(lines[code.co_firstlineno - 1 :]))))
                names = {name: around[name] for name in words & around.keys() if _may_annotate(around[name])}
        attach_source(function, Source(text, names))
    source: Source = vars(function)[_ATTRIBUTE]
    return source


def attach_source(function: Any, source: Source) -> None:
    """Gives a function the source that it had elsewhere."""
    vars(function)[_ATTRIBUTE] = source


def _may_annotate(value: object) -> bool:
    return isinstance(value, type | ModuleType | int) or type(value).__module__ == "typing"


@functools.lru_cache(maxsize=16)
def _joined(lines: tuple[str, ...]) -> str:
    return "".join(lines)


def annotations_of(function: Any, *, is_strict: bool) -> dict[str, Any]:
    """A function's annotations, evaluated. Unless `is_strict`, one that names what is not there counts only for any
    `Mut` around it."""
    source, found = vars(function).get(_ATTRIBUTE) or capture_source(function), {}
    for name, annotation in inspect.get_annotations(function).items():
        names = dict(source.names)
        while name not in found:
            try:
                found[name] = evaluate(annotation, function.__globals__, names)
            except NameError as error:
                if is_strict or not error.name or error.name in names:
                    raise TypeError(f"the annotation of `{name}` in `{function.__name__}`: {error}") from None
                names[error.name] = _Unknown
    return found


class _Anything(type):
    def __getitem__(cls, _: Any) -> Any:
        return cls

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls


class _Unknown(metaclass=_Anything):
    """A name that is imported only for type checkers, or a class inside which the function is defined."""


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> ast.AST:
    return ast.parse(text)


def _definitions(node: ast.AST, owner: str | None = None) -> Iterator[tuple[Any, str | None]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.Lambda):
            yield child, owner
        yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


@functools.lru_cache(maxsize=1024)
def _candidates(name: str, line: int, text: str) -> list[tuple[Any, str | None]]:
    return [
        (node, owner)
        for node, owner in _definitions(_parsed(text))
        if getattr(node, "name", "<lambda>") == name
        and min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) == line
    ]


def definition_of(function: Any) -> ast.AST | None:
    """The tree of a kernel or callable whose source is known. It must not be changed."""
    source, code = vars(function).get(_ATTRIBUTE), function.__code__
    found = [] if source is None else _candidates(code.co_name, code.co_firstlineno, source.text)
    return found[0][0] if found else None


def _find(code: CodeType, text: str) -> tuple[ast.FunctionDef, str | None]:
    """A copy of a function's tree, and the class that it is in."""
    where = f"`{code.co_name}`, in {code.co_filename}"
    if not text:
        raise CompileError(
            f"Python keeps no source for {where}, and a kernel or callable needs it; define it in a file, in "
            "IPython or in a notebook, and not under a magic such as `%%time`"
        )
    found = _candidates(code.co_name, code.co_firstlineno, text)
    if len(found) > 1:
        raise CompileError(
            f"there are several lambdas on line {code.co_firstlineno} of {code.co_filename}; use a `def`"
        )
    if not found:
        raise CompileError(
            f"the source of {where} is not a plain function on line {code.co_firstlineno}; has it changed?"
        )
    node = copy.deepcopy(found[0][0])
    if isinstance(node, ast.Lambda):
        made = define("function", [ast.Return(node.body)])
        made.args = node.args
        place_at(made, node)
        node = made
    return node, found[0][1]


def _named(code: CodeType, name: str) -> CodeType:
    """Gives the bodies of statements their function's name, for tracebacks."""
    if re.fullmatch(r"__body\d+__|<lambda>", code.co_name):
        code = code.replace(co_name=name)
    if sys.version_info >= (3, 11):
        code = code.replace(co_qualname=code.co_name)
    inner = (_named(part, code.co_name) if isinstance(part, CodeType) else part for part in code.co_consts)
    return code.replace(co_consts=tuple(inner))


@functools.lru_cache(maxsize=1024)
def _rewritten(code: CodeType, file: str, text: str, outer_names: tuple[str, ...]) -> CodeType:
    node, owner = _find(code, text)
    node.name, node.decorator_list, node.returns = "__function__", [], None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for parameter in ast.walk(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    if hasattr(node, "type_params"):
        node.type_params = []
    try:
        factory = define("__factory__", [Rewriter(owner).function(node)], *outer_names)
    except Refusal as refusal:
        message, place = refusal.args
        raise SyntaxError(
            message, (file, place.lineno, place.col_offset + 1, text.split("\n")[place.lineno - 1])
        ) from None
    place_at(factory, node)
    made = compile(ast.Module([factory], []), file, "exec", dont_inherit=True)
    for _ in range(2):
        made = next(part for part in made.co_consts if isinstance(part, CodeType))
    return _named(made.replace(co_name=code.co_name), code.co_name)


def traced_form(function: Any) -> Any:
    """The function whose statements drive the tracer. It shares the original's globals and closure."""
    from . import syntax

    code = function.__code__
    if SYNTAX in code.co_freevars:
        return function
    source = vars(function).get(_ATTRIBUTE) or capture_source(function)
    cells = {name: CellType(value) for name, value in source.names.items()} | {SYNTAX: CellType(syntax)}
    cells |= dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    made = _rewritten(code, code.co_filename, source.text, tuple(cells))
    closure = tuple(cells[name] for name in made.co_freevars)
    traced = FunctionType(made, function.__globals__, function.__name__, function.__defaults__, closure)
    traced.__kwdefaults__ = function.__kwdefaults__
    return traced
