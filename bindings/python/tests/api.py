"""Lists the package's public names with their signatures. Running it rewrites `api.txt`.

The listing reads annotations as they are written, and no member of Python's own classes, so each Python gives the same.
"""

import dataclasses
import dis
import enum
import functools
import importlib
import importlib.util
import inspect
import itertools
import pkgutil
import sys
from pathlib import Path
from unittest import mock

import umbel

SNAPSHOT = Path(__file__).with_name("api.txt")

OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
PROTOCOLS = (
    "call len iter getitem setitem delitem class_getitem enter exit await array dlpack dlpack_device "
    "neg pos abs invert lt le gt ge"
)
SPECIAL = {f"__{side}{name}__" for name in OPERATORS.split() for side in ("", "r")}
SPECIAL |= {f"__{name}__" for name in PROTOCOLS.split()}


def _import(name):
    """PyTorch is large, and its absence must not change the listing."""
    if name != "umbel.torch" or importlib.util.find_spec("torch"):
        return importlib.import_module(name)
    # The package would otherwise keep the module as an attribute.
    with mock.patch.dict(sys.modules, dict.fromkeys(["torch", "torch.utils", "torch.utils.dlpack"], mock.Mock())):
        module = importlib.import_module(name)
    del umbel.torch
    return module


@functools.cache
def modules():
    """The package, and each module in it that has no underscore."""
    found = [module.name for module in pkgutil.iter_modules(umbel.__path__) if not module.name.startswith("_")]
    return [umbel, *(_import(f"umbel.{name}") for name in sorted(found))]


def _is_ours(cls):
    return cls.__module__.partition(".")[0] == "umbel"


class _Text(str):
    __repr__ = str.__str__


def _written(value):
    if value is inspect.Parameter.empty:
        return value
    return _Text(value.__name__ if isinstance(value, type) else value if isinstance(value, str) else repr(value))


def _signature(function, *, is_bound=False, has_result=True):
    signature = inspect.signature(function)
    parameters = [
        one.replace(
            annotation=_written(one.annotation), default=_written(one.default) if callable(one.default) else one.default
        )
        for one in list(signature.parameters.values())[is_bound:]
    ]
    result = _written(signature.return_annotation) if has_result else signature.empty
    return str(signature.replace(parameters=parameters, return_annotation=result))


def _constructor(cls):
    """Nothing for a class that only Umbel calls."""
    for base in filter(_is_ours, cls.__mro__):
        if base.__name__ == "Made" or issubclass(cls, enum.Enum | tuple):
            break
        for name in ("__init__", "__new__"):
            if inspect.isfunction(function := getattr(vars(base).get(name), "__func__", vars(base).get(name))):
                return _signature(function, is_bound=True, has_result=False)
    return ""


def _member(value):
    """What follows a member's name, and its docstring if it can have one."""
    if isinstance(value, property):
        return f": {_written(inspect.signature(value.fget).return_annotation)} (property)", value.__doc__ or ""
    if isinstance(value, classmethod | staticmethod):
        return _signature(value.__func__, is_bound=isinstance(value, classmethod)) + " (of the class)", (
            value.__doc__ or ""
        )
    if inspect.isfunction(value) or inspect.ismethoddescriptor(value):
        return _signature(value, is_bound=True), value.__doc__ or ""
    return "", None


def _members(cls, public):
    """Its own, and those of its bases that have no entry themselves."""
    if issubclass(cls, enum.Enum):
        yield from ((name, "", None) for name in cls.__members__)
    listed = {above for base in cls.__mro__[1:] if base in public for above in base.__mro__}
    seen = set(getattr(cls, "__members__", ()))
    for base in (base for base in cls.__mro__ if _is_ours(base) and base not in listed):
        annotations = inspect.get_annotations(base)
        # The order of fields is that of a struct's memory, and of a constructor's arguments.
        for name in [*annotations, *sorted(vars(base))]:
            is_tuples = issubclass(cls, tuple) and name in SPECIAL
            if name in seen or is_tuples or (name.startswith("_") and name not in SPECIAL):
                continue
            seen.add(name)
            if name in annotations:
                yield name, f": {_written(getattr(annotations[name], '__forward_arg__', annotations[name]))}", None
            else:
                text, doc = _member(vars(base)[name])
                # Some special methods only say what to write instead.
                if not text.endswith("NoReturn"):
                    yield name, text, None if name in SPECIAL else doc


def entries():
    """Each public name in full, what follows it in the listing, and its docstring if it can have one."""
    items = [(f"{module.__name__}.{name}", getattr(module, name)) for module in modules() for name in module.__all__]
    public = {}
    for name, item in items:
        if isinstance(item, type):
            public.setdefault(item, name)
    for name, item in sorted(items, key=lambda pair: pair[0].rpartition(".")[::2]):
        if inspect.isfunction(item):
            yield name, _signature(item), item.__doc__ or ""
        elif not isinstance(item, type):
            yield name, f" = {item!r}" if isinstance(item, int) else "", None
        elif public[item] != name:
            yield name, f" = {public[item]}", None
        else:
            bases = [base for base in item.__mro__[1:] if base in public or not _is_ours(base)]
            bases = [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]
            shown = [base.__name__ for base in bases if base.__name__ not in ("object", "Generic")]
            is_described = not (dataclasses.is_dataclass(item) and item.__doc__.startswith(f"{item.__name__}("))
            doc = vars(item).get("__doc__") if is_described else None
            yield name, _constructor(item) + f" (class{' of ' if shown else ''}{', '.join(shown)})", doc or ""
            yield from ((f"{name}.{member}", *rest) for member, *rest in _members(item, public))


def stored_attributes(function):
    """The names of the attributes of `self` that it assigns."""
    steps = itertools.pairwise(dis.get_instructions(function))
    # From Python 3.13 one instruction may load two variables.
    owners = (([None, *load.argval] if isinstance(load.argval, tuple) else [load.argval], step) for load, step in steps)
    return {step.argval for loaded, step in owners if step.opname == "STORE_ATTR" and loaded[-1] == "self"}


def listing():
    return "".join(f"{name}{text}\n" for name, text, _ in entries())


if __name__ == "__main__":
    SNAPSHOT.write_text(listing(), encoding="utf-8")
