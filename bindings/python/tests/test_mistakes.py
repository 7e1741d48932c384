"""Each mistake is an exception whose traceback ends at the line that is marked."""

import itertools
import subprocess
import sys
import traceback
import types

import numpy as np
import pytest
import umbel as um
from umbel import Buffer, Float, Float3, Int, UInt

MISTAKES = []


def mistake(error, message):
    def add(function):
        MISTAKES.append(pytest.param(um.callable(function), error, message, id=function.__name__))
        return function

    return add


@um.struct
class Ball:
    centre: Float3
    radius: Float


@mistake(TypeError, r"expected a `UInt`, but this is a `Float`; convert it with `UInt\(x\)`")
def float_into_integer(i, values):
    values[i] = i * 0.5  # here


@mistake(TypeError, "cannot combine a `Int` with a `UInt`")
def mixed_signs(i, values):
    return Int(i) + i  # here


@mistake(TypeError, "cannot combine a `Double` with a `Float`")
def mixed_precision(i, values):
    return um.Double(i) * Float(i)  # here


@mistake(TypeError, "`n` is a device variable here, so it keeps one type")
def integer_variable_gets_a_float(i, values):
    n = i
    for _ in range(i):
        n += 0.5  # here
    return n


@mistake(TypeError, "an index must be an integer.*`//`")
def true_division_as_index(i, values):
    return values[i / 2]  # here


@mistake(IndexError, "not indexed from its end")
def negative_index(i, values):
    return values[-1]  # here


@mistake(UnboundLocalError, "`x` has no value here in some threads")
def assigned_in_one_arm(i, values):
    if i > 1:
        x = 1
    return x  # here


@mistake(UnboundLocalError, "`k` has no value here in some threads")
def counter_after_a_loop_that_may_be_empty(i, values):
    for k in range(i):
        values[k] = 0
    return k  # here


@um.callable
def grow(ball):
    ball.radius *= 2  # here


@mistake(TypeError, r"`ball` is passed by value.*`Mut\[Ball\]`")
def struct_parameter(i, values):
    grow(Ball())


@um.callable
def clear(row):
    row[0] = 0  # here


@mistake(TypeError, r"`row` is passed by value.*Mut")
def array_parameter(i, values):
    clear([i, i])


@um.callable
def double(x: um.Mut[Float]):
    x *= 2


def plain_caller(x):
    double(x)  # here


@mistake(TypeError, "argument `x` of `double`: it is `Mut`")
def mut_from_plain_code(i, values):
    plain_caller(Float(i))


@mistake(TypeError, "argument `x` of `double`: expected a `Float`")
def mut_of_another_type(i, values):
    double(values[i])  # here


def plain_branch(x):
    return 1 if x > 0 else 2  # here


@mistake(TypeError, "only a statement of a `@kernel` or `@callable` can branch")
def branch_in_plain_code(i, values):
    return plain_branch(i)


def plain_write(ball):
    ball.radius = 1  # here


@mistake(TypeError, "cannot change")
def write_in_plain_code(i, values):
    plain_write(Ball())


@mistake(um.CompileError, "of the host's is changed under a device condition")
def append_under_a_condition(i, values):
    seen = []
    if i > 0:
        seen.append(i)  # here


@mistake(um.CompileError, "of the host's is changed")
def attribute_after_a_conditional_exit(i, values):
    settings = {"count": 0}
    for k in um.unroll(range(3)):
        if i == k:
            break
        settings["count"] += 1  # here


@mistake(TypeError, "a device cannot hold a `str`")
def host_object_from_a_branch(i, values):
    name = "low"
    if i > 0:
        name = "high"
    return len(name)  # here


@mistake(TypeError, "known only on the device, but a host integer is needed")
def device_index_into_objects(i, values):
    return [abs, min][i]  # here


WEIGHTS = np.zeros(4)


@mistake(TypeError, "cannot write to host data")
def write_to_a_captured_array(i, values):
    WEIGHTS[i] = 1  # here


@mistake(TypeError, "must return one type")
def returns_on_one_path(i, values):
    if i > 0:
        return 1
    return um.float2(i) if i > 2 else (i, i), 1  # here


@mistake(TypeError, "is no condition")
def vector_condition(i, values):
    if um.uint2(i) > 0:  # here
        pass


@mistake(TypeError, "`rotate_left` cannot take a `Float`")
def builtin_of_the_wrong_arguments(i, values):
    return Float(i).rotate_left(1)  # here


@mistake(um.CompileError, "an atomic needs an element")
def atomic_on_a_variable(i, values):
    row = [i, i]
    row[i] = 0
    row[0].fetch_add(1)  # here


@mistake(TypeError, "repeats a component")
def repeated_swizzle(i, values):
    v = um.uint2(i)
    v.xx = (1, 2)  # here


@um.callable
def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)  # here


@mistake(um.CompileError, "recursive")
def recursion(i, values):
    return factorial(i)


@mistake(ZeroDivisionError, "division")
def host_error_under_rust(i, values):
    return um.Float2x2.IDENTITY.map_eigenvalues(
        lambda x: x + 1 / 0  # here
    )


@mistake(ValueError, "of the host's choosing")
def raise_on_the_host(i, values):
    if len([1, 2]) > 1:
        raise ValueError("of the host's choosing")  # here


@mistake(um.CompileError, "of the host's is changed under a device condition")
def object_reached_through_a_loop(i, values):
    counters = {"all": [types.SimpleNamespace(count=0)]}
    if i > 0:
        for _, group in counters.items():  # noqa: PERF102
            for counter in group:
                counter.count += 1  # here


@mistake(um.CompileError, "of the host's is changed under a device condition")
def bound_method(i, values):
    push = [].append
    if i > 0:
        push(1)  # here


@mistake(um.CompileError, "of the host's is changed under a device condition")
def through_setattr(i, values):
    state = types.SimpleNamespace()
    if i > 0:
        setattr(state, f"x{1}", 1)  # here


@mistake(TypeError, "does not follow changes")
def other_name_for_a_list(i, values):
    counts = [0, 0]
    other = counts
    other[i] += 1
    return counts[0]  # here


@mistake(TypeError, "does not follow changes")
def row_of_a_list(i, values):
    rows = [[0, 0], [0, 0]]
    row = rows[0]
    if i > 0:
        row[1] = 5
    return rows  # here


HOST = types.SimpleNamespace(total=0, array=np.zeros(2))


@mistake(TypeError, "cannot write to host data that it has captured")
def count_in_a_captured_object(i, values):
    HOST.total += 1  # here


@mistake(TypeError, "cannot write to host data that it has captured")
def result_in_a_captured_object(i, values):
    HOST.total = i  # here


@mistake(TypeError, "cannot write to host data that it has captured")
def constant_in_a_captured_array(i, values):
    HOST.array[0] = 1  # here


def plain_increment(x: um.Mut[UInt]):
    x += 1


@mistake(TypeError, "`plain_increment` has the `Mut` parameter `x`, so it must be a `@callable`")
def mut_of_a_plain_function(i, values):
    plain_increment(values[i])  # here


@mistake(TypeError, "cannot be a key of a dict")
def device_key(i, values):
    return {0: 5}.get(i, 1)  # here


@mistake(AttributeError, r"write `x.sin\(\)` or `math.sin\(x\)`")
def function_of_other_languages(i, values):
    return um.sin(Float(i))  # here


@mistake(TypeError, "does not follow changes")
def row_that_the_device_chose(i, values):
    rows = [[0, 0], [0, 0]]
    row = rows[i]
    row[1] = 5
    return rows[0]  # here


@mistake(TypeError, "does not follow changes")
def rows_of_a_variable(i, values):
    rows = [[0, 0], [0, 0]]
    rows[i][0] = 1
    for row in rows:
        row[1] = 5
    return rows[0]  # here


@mistake(um.CompileError, "a `generator` of the host's is changed")
def generator_under_a_condition(i, values):
    terms = (i * k for k in range(3))
    if i > 0:
        values[0] = sum(terms)  # here


@mistake(TypeError, "this is passed as `Mut`, so it must be a variable")
def mut_of_a_choice(i, values):
    um.callable(plain_increment)(values[0] if i else values[1])  # here


@mistake(um.CompileError, "found no end to it")
def endless_count(i, values):
    for _ in itertools.count():  # here
        pass


@mistake(um.CompileError, "cannot unroll 1000000000 rounds")
def huge_unroll(i, values):
    for _ in um.unroll(range(10**9)):  # here
        pass


@pytest.mark.parametrize(("function", "error", "message"), MISTAKES)
def test_mistake(device, function, error, message):
    @um.kernel
    def wrong(values: Buffer[UInt]):
        function(um.dispatch_id().x, values)

    with pytest.raises(error, match=message) as caught:
        device.compile(wrong)
    assert traceback.extract_tb(caught.tb)[-1].line.endswith("# here")


def test_a_fault_names_the_line_inside_a_callable(device):
    @um.callable
    def read(values, i):
        total = values[0]
        return total + values[i + 100]  # here

    @um.kernel
    def wrong(values: Buffer[UInt]):
        values[0] = read(values, um.dispatch_id().x)

    with pytest.raises(um.Fault, match="index 100 of `values`") as caught:
        device.compile(wrong).dispatch(1, np.zeros(4, np.uint32))
    assert traceback.extract_tb(caught.tb)[-1].line.endswith("# here")


def test_refused_syntax_and_signatures(device):
    @um.kernel
    def guarded(x: Float):
        try:
            pass
        finally:
            pass

    with pytest.raises(SyntaxError, match="cannot have `try`") as caught:
        device.compile(guarded)
    assert caught.value.text.strip() == "try:"

    def unannotated(x):
        pass

    with pytest.raises(TypeError, match="parameter `x` of kernel `unannotated`: it needs an annotation"):
        device.compile(um.kernel(unannotated))


PROGRAM = """
import numpy as np, umbel as um
@um.kernel
def double(values: um.Buffer[um.Float]):
    if um.dispatch_id().x > 0:
        values[um.dispatch_id().x] *= 2
values = np.ones(2, np.float32)
um.Device("reference").compile(double).dispatch(2, values)
print(values.tolist())
"""


def test_no_source(device):
    with pytest.raises(um.CompileError, match="Python keeps no source for `double`"):
        exec(compile(PROGRAM, "<typed in>", "exec"), {"__name__": "typed"})  # noqa: S102


def test_ipython_cells():
    pytest.importorskip("IPython")
    cells = [PROGRAM, "x = 1\n" + PROGRAM.replace("*= 2", "*= 3")]
    script = f"import IPython\nshell = IPython.InteractiveShell()\nfor cell in {cells!r}: shell.run_cell(cell)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120)
    assert done.stdout == "[1.0, 2.0]\n[1.0, 3.0]\n"
