"""The public names are a promise, so a change to them shows in `api.txt`."""

import difflib
import inspect
import pickle
import re
import traceback
from pathlib import Path

import api
import pytest
import umbel as um


def changes():
    promised, present = api.SNAPSHOT.read_text(encoding="utf-8").splitlines(), api.listing().splitlines()
    return [line for line in difflib.unified_diff(promised, present, n=0) if re.match("[-+]umbel", line)]


def test_the_api_is_that_of_the_snapshot():
    advice = "the public API has changed; if that is meant, run `python -m tests.api` in bindings/python"
    assert not (found := changes()), "\n".join([advice, *found])


def test_a_lost_method_and_a_renamed_parameter_are_found(monkeypatch):
    def lerp(self, to, t): ...

    monkeypatch.delattr(um.Tape, "watch")
    monkeypatch.setattr(um.Quaternion, "lerp", lerp)
    assert changes() == [
        "-umbel.Quaternion.lerp(end: Any, t: Any) -> Self",
        "+umbel.Quaternion.lerp(to, t)",
        "-umbel.Tape.watch(input: Differentiable) -> None",
    ]


def test_everything_public_has_a_docstring():
    assert [name for name, _, doc in api.entries() if doc == ""] == []
    assert all(module.__doc__ for module in api.modules())


def test_no_signature_needs_the_native_layer():
    assert [name for name, text, _ in api.entries() if re.search(r"\b(_native|Handle|Layout)\b", text)] == []


@pytest.mark.parametrize("module", api.modules(), ids=lambda module: module.__name__)
def test_nothing_is_public_by_accident(module):
    names = {name for name, value in vars(module).items() if not name.startswith("_") and value not in api.modules()}
    assert names == set(module.__all__)


def test_every_attribute_is_declared():
    """Only a declared attribute reaches the snapshot."""
    classes = {
        item for module in api.modules() for name in module.__all__ if inspect.isclass(item := getattr(module, name))
    }
    undeclared = set()
    for cls in classes:
        declared = {*dir(cls), *(name for base in cls.__mro__ for name in inspect.get_annotations(base))}
        methods = [one for base in cls.__mro__ for one in vars(base).values() if inspect.isfunction(one)]
        stored = {name for method in methods for name in api.stored_attributes(method)}
        undeclared |= {f"{cls.__name__}.{name}" for name in stored - declared if not name.startswith("_")}
    assert sorted(undeclared) == []


@pytest.mark.parametrize(
    "cls, advice",
    [(um.Stream, "device.create_stream"), (um.Optimiser, "Optimiser.adam"), (um.Image, "device.image_from")],
)
def test_a_class_that_only_umbel_calls_says_what_to_use(device, cls, advice):
    with pytest.raises(TypeError, match=f"`{cls.__name__}` cannot be called; use .*{advice}"):
        cls(device)


def test_exceptions_go_by_their_public_names():
    assert traceback.format_exception_only(um.InvalidError("no")) == ["umbel.InvalidError: no\n"]
    assert b"_errors" not in pickle.dumps(um.LostError("gone"))


def test_the_version_is_the_workspaces():
    assert f'\nversion = "{um.__version__}"' in (Path(__file__).parents[3] / "Cargo.toml").read_text()
