"""Finds all that a kernel's body may read from Python, and writes the steps that check it (see `src/guards.rs`).

The walk starts at the function and its `self`, and follows globals, closures, defaults, attributes and items. Where the
bytecode shows how an object is used, only those parts are watched. Where the object escapes, it is every item, and every
attribute that any reachable code names. The steps hold objects weakly, so that they keep no instance alive.
"""

from __future__ import annotations

import array
import functools
import gc
import importlib.util
import operator
import sys
import weakref
from collections import deque
from collections.abc import Callable as Function
from collections.abc import Iterable
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from .. import _native
from .._language.calls import Callable
from . import classes
from .classes import MISSING, is_library, is_plain, look_up, own_classes
from .reading import Use, annotation_names, reads_of

# Past these, checking costs about what tracing does.
MOST_STEPS = 20_000
MOST_BYTES = 16 << 20

_ESCAPES = Use(escapes=True)

# Code that names one of these may read any attribute of an object that escapes.
_REFLECTIVE = {"getattr", "hasattr", "vars", "dir", "__dict__", "__getattribute__", "AttributeError", "astuple", "asdict", "fields", "replace", "attrgetter", "methodcaller", "getmembers", "copy", "deepcopy", "dumps", "format"}  # fmt: skip
_BOUNDLESS = {"eval", "exec", "globals", "locals", "__import__", "import_module"}

# Special methods are run without being named. These are not, or only if one of the names is.
_UNUSED = {
    "__del__",
    "__setstate__",
    "__reduce__",
    "__reduce_ex__",
    "__getstate__",
    "__set_name__",
    "__annotate_func__",
}
_MAKERS = {"__init__", "__new__", "__post_init__"}, {"type", "__class__", "replace"}
_WRITERS = {"__repr__", "__str__", "__format__"}, {"str", "repr", "format", "print"}

_MAPPINGS = (dict, MappingProxyType)
_COLLECTIONS: tuple[type, ...] = (set, frozenset, deque, type({}.keys()), type({}.values()), type({}.items()))
_CACHED = type(functools.cache(len))


class Unwatchable(Exception):
    """Says what the kernel captures that no step can check."""


class Guards(_native.Guards):
    """Steps that pass as long as tracing the kernel again would give the same."""

    paths: list[str]
    """For each step, how the kernel's code would name its subject."""
    references: list[object]
    """The weak references among the steps' constants."""


@dataclass(eq=False)
class _Node:
    """An object that the steps reach."""

    number: int
    value: Any
    path: str


def watch(function: FunctionType, owner: object, types: Iterable[type], on_death: Function[[Any], None]) -> Guards:
    """Guards for a kernel that has just been traced. `on_death` is called when they can never pass again."""
    walk = _Walk(on_death)
    try:
        walk.run(function, owner, types)
    except Unwatchable:
        raise
    except Exception as error:  # The walk runs the program's own `__getitem__`, `__len__` and so on.
        raise Unwatchable(f"looking near `{walk.paths[-1]}` raised {error!r}") from error
    guards = Guards(walk.steps)
    guards.paths = walk.paths
    guards.references = [constant for action, _, constant in walk.steps if action == "is_still"]
    broken = guards.first_broken(function, owner)
    if broken is not None:
        raise Unwatchable(f"`{walk.paths[broken]}` is another object each time that it is read")
    return guards


def _is_flat(value: Any, depth: int = 4) -> bool:
    """Whether it is plain, or nested lists and tuples of what is."""
    if type(value) in (list, tuple) and depth > 0:
        return all(_is_flat(item, depth - 1) for item in value)
    return is_plain(value)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class _Walk:
    def __init__(self, on_death: Function[[Any], None]) -> None:
        self.steps: list[tuple[str, int, object]] = []
        self.paths: list[str] = []
        self._on_death = on_death
        self._bytes = 0
        self._names: set[str] = set()
        self._loaded: dict[tuple[str, int, object], _Node] = {}
        self._first: dict[int, _Node] = {}
        """The node at which each object was first met, by its `id`."""
        self._done: set[tuple[object, ...]] = set()
        self._pending: deque[tuple[_Node, Use]] = deque()
        self._escaped: list[_Node] = []

    def run(self, function: FunctionType, owner: object, types: Iterable[type]) -> None:
        self._root = self._first[id(function)] = _Node(0, function, function.__name__)
        self._visit(self._root, _ESCAPES)
        if owner is not None:
            this = self._first[id(owner)] = _Node(1, owner, "self")
            if isinstance(owner, type):
                self._identify(this)
            self._check("has_class", this, weakref.ref(type(owner)))
            self._bind(function, this)
        self._types(types)
        while self._pending:
            while self._pending:
                self._follow(*self._pending.popleft())
            # The code that was found may name more of their attributes.
            for node in self._escaped:
                self._spread(node)

    # Steps

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def _check(self, action: str, node: _Node, constant: object) -> None:
        if len(self.steps) >= MOST_STEPS:
            raise Unwatchable(f"it reaches too many objects, such as `{node.path[:200]}`")
        self.steps.append((action, node.number, constant))
        self.paths.append(node.path)

    def _load(self, action: str, node: _Node, constant: object, value: object, path: str) -> _Node:
        key = action, node.number, constant
        if key not in self._loaded:
            self._loaded[key] = _Node(len(self._loaded) + 2, value, path)
            self._check(action, node, constant)
            self.paths[-1] = path
        return self._loaded[key]

    def _get(self, node: _Node, name: str, path: str | None = None) -> _Node:
        value = getattr(node.value, name)
        return self._load("attribute", node, sys.intern(name), value, path or f"{node.path}.{name}")

    def _item(self, node: _Node, key: object, path: str | None = None) -> _Node:
        return self._load("item", node, key, node.value[key], path or f"{node.path}[{key!r}]")

    def _apply(self, node: _Node, function: Function[[Any], object]) -> _Node:
        return self._load("apply", node, function, function(node.value), node.path)

    def _recall(self, value: Any) -> _Node:
        """The node of a class or a module that is reached by no path."""
        if id(value) not in self._first:
            self._first[id(value)] = self._load("recall", self._root, weakref.ref(value), value, value.__name__)
        return self._first[id(value)]

    def _lacks(self, node: _Node, key: object) -> None:
        if self._is_new("lacks", node, key):
            self._check("lacks", node, key)

    def _spend(self, node: _Node, size: int) -> None:
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise Unwatchable(f"with `{node.path}` it captures more than {MOST_BYTES >> 20} MiB")

    def _snapshot(self, node: _Node, value: Any) -> object:
        if type(value) not in (list, tuple):
            return value
        self._spend(node, 128 * len(value))
        items = [self._snapshot(node, item) for item in value]
        # A tuple that cannot change is then recognised at once.
        return value if type(value) is tuple and all(map(operator.is_, items, value)) else type(value)(items)

    def _identify(self, node: _Node) -> None:
        try:
            self._check("is_still", node, weakref.ref(node.value, self._on_death))
        except TypeError:
            self._check("is", node, node.value)

    def _meet(self, node: _Node) -> _Node:
        """Checks which object it is, and gives the node at which that was first met."""
        first, kind = self._first.get(id(node.value)), type(node.value)
        if first is node or not self._is_new("meet", node):
            return first or node
        if first is not None:
            self._check("same", node, first.number)
            return first
        self._first[id(node.value)] = node
        is_bound = kind in (BuiltinFunctionType, MethodWrapperType) and not self._is_free(node.value)
        if is_bound or kind in (list, tuple, np.ndarray, MethodType, bytearray, *_MAPPINGS, *_COLLECTIONS):
            self._check("has_class", node, weakref.ref(kind))
        else:
            self._identify(node)
        return node

    @staticmethod
    def _is_free(builtin: Any) -> bool:
        return builtin.__self__ is None or isinstance(builtin.__self__, ModuleType)

    # Objects

    def _visit(self, node: _Node, use: Use) -> None:
        if self._is_new(node, use):
            self._pending.append((node, use))

    def _follow(self, node: _Node, use: Use) -> None:
        value, kind = node.value, type(node.value)
        if is_plain(value) or (use.escapes and _is_flat(value)):
            if self._is_new("equals", node):
                self._check("equals", node, self._snapshot(node, value))
            return
        node = self._meet(node)
        if issubclass(kind, (ModuleType, type)) and is_library(_module_of(value)):
            return
        if use.escapes and self._is_new("escape", node):
            self._escape(node)
        for (how, key), inner in use.parts.items():
            if how == "attribute" and not classes.is_sealed(kind):
                self._attribute(node, str(key), inner)
            elif how == "attribute" and issubclass(kind, np.ndarray) and key in ("shape", "ndim", "size", "dtype"):
                self._visit(self._get(node, str(key)), inner)
            elif how == "item" and _has_item(value, key):
                self._visit(self._item(node, key), inner)
            else:
                self._visit(node, _ESCAPES)

    def _escape(self, node: _Node) -> None:
        value, kind = node.value, type(node.value)
        inside: list[_Node] = []
        if kind is FunctionType:
            self._function(node)
        elif kind is MethodType:
            function, this = self._get(node, "__func__", node.path), self._get(node, "__self__", node.path)
            self._visit(function, _ESCAPES)
            self._bind(function.value, this)
            return
        elif kind in (BuiltinFunctionType, MethodWrapperType):
            inside = [] if self._is_free(value) else [self._get(node, "__name__"), self._get(node, "__self__")]
        elif issubclass(kind, (list, tuple)):
            self._check("length", node, len(value))
            inside = [self._item(node, index) for index in range(len(value))]
        elif issubclass(kind, _MAPPINGS):
            self._mapping(node)
        elif issubclass(kind, _COLLECTIONS):
            inside = [self._apply(node, list)]
        elif issubclass(kind, (bytearray, array.array, memoryview, np.void)):
            inside = [self._apply(self._apply(node, memoryview), np.asarray)]
        elif issubclass(kind, np.ndarray):
            inside = self._array(node)
        elif issubclass(kind, weakref.ref):
            inside = [self._apply(node, weakref.ref.__call__)]
        elif issubclass(kind, functools.partial):
            inside = [self._get(node, name) for name in ("func", "args", "keywords")]
        elif kind is _CACHED:
            # Among them are the function, and the results that it has given.
            inside = [self._apply(node, gc.get_referents)]
        elif kind in (staticmethod, classmethod, property):
            inside = [self._get(node, "fget" if kind is property else "__func__", node.path)]
        elif kind in (operator.attrgetter, operator.methodcaller):
            self._names.add("getattr")
        elif kind is Callable:
            self._visit(self._get(node, "__wrapped__", node.path), _ESCAPES)
            self._types(classes.converted_types(value))
            return
        elif (types := classes.types_of(value)) is not None:
            self._types(types)
            return
        elif classes.hides_state(kind) and not issubclass(kind, (type, ModuleType, int, float, str, bytes)):
            raise Unwatchable(f"`{node.path}` is a `{kind.__qualname__}`, whose state cannot be seen")
        for part in inside:
            self._visit(part, _ESCAPES)
        if own_classes(kind) or kind.__dictoffset__ or classes.slots_of(kind):
            self._escaped.append(node)
            self._spread(node)

    def _mapping(self, node: _Node) -> None:
        keys = self._apply(node, list)
        self._visit(keys, _ESCAPES)
        for key in keys.value:
            self._visit(self._item(node, key), _ESCAPES)
        if hasattr(type(node.value), "default_factory"):
            self._visit(self._get(node, "default_factory"), _ESCAPES)

    def _array(self, node: _Node) -> list[_Node]:
        if node.value.dtype.hasobject:
            return [self._apply(node, np.ndarray.tolist)]
        self._spend(node, node.value.nbytes)
        self._check("holds", node, node.value.tobytes())
        return [self._get(node, "dtype"), self._get(node, "shape")]

    def _types(self, types: Iterable[type]) -> None:
        """Follows types whose methods the kernel can call without naming them, such as those of its parameters."""
        for found in (part for kind in types for part in classes.types_within(kind)):
            if own_classes(found):
                self._visit(self._recall(found), _ESCAPES)

    # Functions

    def _function(self, node: _Node) -> None:
        function: FunctionType = node.value
        code = function.__code__
        is_followed = node is self._root or not is_library(function.__globals__.get("__name__"))
        reads = reads_of(code)
        for index, name in enumerate(code.co_freevars):
            cell = self._item(self._get(node, "__closure__"), index, name)
            try:
                self._visit(self._get(cell, "cell_contents", name), reads.variables.get(name, Use()))
            except ValueError:
                pass  # It is empty, so the trace did not read it.
        if not is_followed:
            return
        self._names |= reads.names
        self._check("is", self._get(node, "__code__", node.path), code)
        # A kernel's own defaults are arguments.
        for name in ("__defaults__", "__kwdefaults__") if node is not self._root else ():
            if getattr(function, name):
                self._visit(self._get(node, name), _ESCAPES)
        if id(function.__globals__) not in self._first:
            self._first[id(function.__globals__)] = self._get(node, "__globals__")
        scope = self._first[id(function.__globals__)]
        for name, use in reads.globals.items():
            if name in scope.value:
                self._visit(self._item(scope, name, name), use)
            else:
                self._lacks(scope, name)
        boundless = (reads.globals.keys() - scope.value.keys() | reads.names & {"import_module"}) & _BOUNDLESS
        if boundless:
            raise Unwatchable(f"`{function.__qualname__}` calls `{min(boundless)}`")
        for name in reads.imports:
            full = importlib.util.resolve_name(name, function.__globals__.get("__package__") or "__main__")
            for imported in {full, full.partition(".")[0]} & sys.modules.keys():
                if not is_library(imported):
                    self._visit(self._recall(sys.modules[imported]), _ESCAPES)
        for name in annotation_names(function, in_body=True) & scope.value.keys():
            self._visit(self._item(scope, name, name), _ESCAPES)

    def _bind(self, method: object, this: _Node) -> None:
        """Follows what a method does with its `self`."""
        function, use = classes.function_of(method), _ESCAPES
        if function is not None and function.__code__.co_argcount > 0:
            reads = reads_of(function.__code__)
            if "super" not in reads.names:
                use = reads.variables.get(function.__code__.co_varnames[0], Use())
        self._visit(this, use)

    # Attributes

    def _spread(self, node: _Node) -> None:
        """Follows the attributes of an object that has escaped."""
        value, kind = node.value, type(node.value)
        is_class = issubclass(kind, type)
        bases = own_classes(value if is_class else kind)
        wants_all = not self._names.isdisjoint(_REFLECTIVE) or (not is_class and classes.has_library_code(kind))
        own = [] if is_class else [*(vars(value) if kind.__dictoffset__ else ()), *classes.slots_of(kind)]
        if wants_all and self._is_new("keys", node):
            holders = [node] if kind.__dictoffset__ and not is_class else []
            for holder in [*holders, *map(self._recall, bases)]:
                self._visit(self._apply(self._get(holder, "__dict__"), list), _ESCAPES)
        for name in own:
            if name in self._names or (wants_all and not _is_special(name)):
                self._attribute(node, name, _ESCAPES)
        for base in bases:
            for name, found in list(vars(base).items()):
                if _is_special(name):
                    is_wanted = classes.function_of(found) is not None and self._may_run(name, is_class)
                else:
                    is_wanted = wants_all and name != "_abc_impl"
                if not is_wanted and (name not in self._names or (_is_special(name) and not callable(found))):
                    continue
                if is_class or _is_special(name) or name in own or found is not look_up(kind, name):
                    self._visit(self._stored(base, name), _ESCAPES)
                else:
                    self._attribute(node, name, _ESCAPES)

    def _may_run(self, special: str, is_of_class: bool) -> bool:
        for methods, names in [_WRITERS] if is_of_class else [_WRITERS, _MAKERS]:
            if special in methods:
                return not self._names.isdisjoint(names)
        return special not in _UNUSED

    def _stored(self, kind: type, name: str) -> _Node:
        """A class's attribute, without its descriptor being run."""
        for base in kind.__mro__:
            if name in vars(base):
                break
            self._lacks(self._get(self._recall(base), "__dict__"), name)
        return self._item(self._get(self._recall(base), "__dict__"), name, f"{base.__name__}.{name}")

    def _attribute(self, node: _Node, name: str, use: Use) -> None:
        if not self._is_new("attribute", node, name, use):
            return
        value, kind = node.value, type(node.value)
        is_class = issubclass(kind, type)
        holder = value if is_class and look_up(value, name) is not MISSING else kind
        found = look_up(holder, name)
        is_own = not is_class and bool(kind.__dictoffset__) and name in vars(value)
        runs_python = isinstance(found, property) or isinstance(look_up(type(found), "__get__"), FunctionType)
        if isinstance(look_up(kind, "__getattribute__"), FunctionType):
            self._visit(node, _ESCAPES)
        if runs_python and (not is_own or hasattr(type(found), "__set__")):
            self._descriptor(node, holder, name)
        elif not is_own and isinstance(found, _native.Dispatcher):
            pass  # One kernel cannot call another.
        elif is_own or found is not MISSING:
            try:
                self._visit(self._get(node, name), use)
            except AttributeError:
                pass  # An empty slot, which the trace did not read.
        else:
            if kind.__dictoffset__:
                self._lacks(self._get(node, "__dict__"), name)
            if issubclass(kind, ModuleType) and "__getattr__" in vars(value):
                self._attribute(node, "__getattr__", _ESCAPES)
            if look_up(kind, "__getattr__") is not MISSING or "AttributeError" in self._names:
                self._visit(node, _ESCAPES)

    def _descriptor(self, node: _Node, holder: type, name: str) -> None:
        """Follows the code that gives an attribute, rather than run it at each dispatch."""
        found = look_up(holder, name)
        if isinstance(found, functools.cached_property):
            return  # Had the trace read it, the instance would have it.
        if not any(name in vars(base) for base in own_classes(holder)):
            self._visit(node, _ESCAPES)
            return
        self._visit(self._stored(holder, name), _ESCAPES)
        self._bind(found.fget if isinstance(found, property) else found, node)
        if type(node.value).__dictoffset__ and not hasattr(type(found), "__set__") and holder is not node.value:
            self._lacks(self._get(node, "__dict__"), name)


def _module_of(value: Any) -> str | None:
    return str(value.__name__) if isinstance(value, ModuleType) else getattr(value, "__module__", None)


def _has_item(value: Any, key: object) -> bool:
    if type(value) in (list, tuple):
        return isinstance(key, int) and -len(value) <= key < len(value)
    return type(value) is dict and key in value
