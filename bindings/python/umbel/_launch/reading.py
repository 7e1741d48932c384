"""What a function's bytecode may read of its variables and globals."""

from __future__ import annotations

import ast
import dis
import functools
import re
import weakref
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, Literal

from .._language.source import definition_of

Part = tuple[Literal["attribute", "item"], str | int]

_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_VARIABLE_OPERATIONS = {*dis.haslocal, *dis.hasfree}


@dataclass(eq=False)
class Use:
    """What code does with one object. `self.grid["n"]` uses a part of a part of `self`, and lets only that escape."""

    parts: dict[Part, Use] = field(default_factory=dict)
    escapes: bool = False
    """Whether the object goes where its uses cannot be followed: into a call, an operator or another variable."""

    def add(self, other: Use) -> None:
        self.escapes |= other.escapes
        _merge(self.parts, other.parts)


@dataclass
class Reads:
    """The reads of one code object, and of those nested in it."""

    globals: dict[str, Use] = field(default_factory=dict)
    variables: dict[str, Use] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """Every attribute and global that it names."""
    imports: set[str] = field(default_factory=set)
    """With their leading dots."""


_known: weakref.WeakKeyDictionary[CodeType, Reads] = weakref.WeakKeyDictionary()


def reads_of(code: CodeType) -> Reads:
    if code not in _known:
        _known[code] = _read(code)
    return _known[code]


def annotation_names(function: FunctionType, *, in_body: bool) -> set[str]:
    """The names in a kernel's or callable's annotations, which its bytecode lacks: those of its variables, or all."""
    definition = definition_of(function)
    return set() if definition is None else _annotation_names(definition, in_body)


@functools.lru_cache(maxsize=1024)
def _annotation_names(definition: ast.AST, in_body: bool) -> set[str]:
    nodes = [node for node in ast.walk(definition) if isinstance(node, ast.AnnAssign) or not in_body]
    annotations = filter(None, (getattr(node, part, None) for node in nodes for part in ("annotation", "returns")))
    return {word for annotation in annotations for word in re.findall(r"\w+", ast.unparse(annotation))}


def _merge(into: dict[Any, Use], uses: dict[Any, Use]) -> None:
    for key, use in uses.items():
        into.setdefault(key, Use()).add(use)


def _read(code: CodeType) -> Reads:
    reads = Reads(names=set(code.co_names))
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "NOP")]
    for at, step in enumerate(steps):
        if step.opname in _GLOBAL_LOADS:
            _follow(reads.globals.setdefault(step.argval, Use()), steps, at + 1)
        elif step.opcode in _VARIABLE_OPERATIONS and "LOAD" in step.opname and step.opname != "LOAD_CLOSURE":
            # From Python 3.13, one instruction may name two variables.
            *earlier, last = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            for name in earlier:
                reads.variables.setdefault(name, Use()).escapes = True
            _follow(reads.variables.setdefault(last, Use()), steps, at + 1)
        elif step.opname == "IMPORT_NAME":
            level = steps[at - 2].argval
            reads.imports.add("." * (level if isinstance(level, int) else 0) + step.argval)
        elif step.opname == "MATCH_CLASS":
            reads.names.add("getattr")
        elif step.opname.startswith("FORMAT_"):
            reads.names.add("str")
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            inner = reads_of(nested)
            _merge(reads.globals, inner.globals)
            _merge(reads.variables, {name: use for name, use in inner.variables.items() if name in nested.co_freevars})
            reads.names |= inner.names
            reads.imports |= inner.imports
    return reads


def _follow(use: Use, steps: list[dis.Instruction], at: int) -> None:
    """Notes the attributes and constant subscripts that are taken, one of another, from instruction `at` on."""
    while at + 1 < len(steps):
        step, after = steps[at : at + 2]
        is_key = step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(step.argval) in (str, int)
        if step.opname in _ATTRIBUTE_LOADS:
            use, at = use.parts.setdefault(("attribute", step.argval), Use()), at + 1
        elif is_key and (after.opname == "BINARY_SUBSCR" or (after.opname, after.argrepr) == ("BINARY_OP", "[]")):
            use, at = use.parts.setdefault(("item", step.argval), Use()), at + 2
        else:
            break
    use.escapes = True
