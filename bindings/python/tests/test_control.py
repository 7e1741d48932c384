"""Each function runs as plain Python and on the device, and the two must agree."""

import enum
import math

import numpy as np
import pytest
import umbel as um

CASES = []


def case(function):
    CASES.append(um.callable(function))
    return CASES[-1]


@case
def floor_division(n):
    return (n - 7) // 2 * 1000 + (n - 7) % 2 * 100 + (n - 7) // -3 * 10 + (n - 7) % -3


@case
def float_floor_division(n):
    x = (n - 9) * 0.75
    return x // 2.0 + x % -2.0 * 100 + math.fmod(x, 2.0) * 1000


@case
def true_division_and_powers(n):
    return n / 4 + n**3 + (n + 1) ** -2 + 2.0 ** (n / 2)


@case
def elif_chain(n):
    if n < 3:
        x = 1
    elif n < 6:
        x = n * 2
    elif n == 7:
        return -1
    else:
        x = n - 20
    return x


@case
def chained_comparison(n):
    return 1 if 2 < n <= 9 != n * 3 else 0


@case
def short_circuits(n):
    d = n - 4
    return 1 if d != 0 and 12 // d > 2 or not n else 2


@case
def operands_of_and_or(n):
    return (n % 3 or 7) + (n % 2 and 100)


@case
def integer_sum_becomes_float(n):
    s = 0
    for k in range(n):
        s += k * 0.5
    return s


@case
def break_and_continue(n):
    total = 0
    for k in range(20):
        if k % 3 == 0:
            continue
        if k > n:
            break
        total += k
    return total


@case
def loop_else(n):
    for k in range(2, n):
        if n % k == 0:
            found = k
            break
    else:
        found = -1
    return found


@case
def nested_loops(n):
    total = 0
    for a in range(n):
        b = a
        while True:
            b -= 2
            if b < 0:
                break
            if b == 3:
                continue
            if a + b > 17:
                return -total
            total += b
    return total


@case
def collatz(n):
    steps, n = 0, n + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@case
def swaps(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@case
def stepped_and_reversed(n):
    digits = 0
    for k in range(n, -1, -3):
        digits = digits * 3 + k
    for k in reversed(range(1, n, 4)):
        digits = digits * 2 + k
    for k in range(0, 10, n + 1):
        digits += k
    return digits


@case
def unrolled_with_exits(n):
    best = -1
    for k, weight in enumerate([3, 9, 4, 12, 1]):
        if weight == n:
            continue
        if weight > n + 4:
            break
        best = k
    return best


@case
def flag_that_starts_on_the_host(n):
    found, seen = False, 0
    for k in range(n):
        if found:
            seen += 1
        found = k % 4 == 1
    return seen


@case
def host_error_in_the_first_round(n):
    x, total = 0.0, 0.0
    for k in range(n):
        if k > 0:
            total += 1.0 / x
        x += 2.0
    return total


@case
def value_of_the_previous_round(n):
    last, total = 5, 0
    for k in range(n):
        total += last
        if k % 2:
            last = k
    return total * 100 + last


@case
def name_is_reused_for_another_type(n):
    t = "text"
    if n > 3:
        t = (n, n)
        n = t[0] + t[1]
    t = 0.5
    for _ in range(2):
        t = [1, 2, 3]
        n += t[1]
    return n


@case
def list_as_array(n):
    counts = [0] * 5
    for k in range(n):
        counts[k * k % 5] += k
    return counts[n % 5] + sum(counts) * 100


@case
def nested_list(n):
    grid = [[0.0] * 3 for _ in range(2)]
    grid[n % 2][n % 3] = n / 2
    if n > 5:
        grid[0][1] -= 1
    return grid[0][1] + grid[1][2] * 10


@case
def host_table(n):
    return (2, 3, 5, 7)[n % 4] + np.arange(12, dtype=np.int32).reshape(3, 4)[n % 3, n % 4]


@case
def constant_range_unrolls_when_it_must(n):
    steps, parts = [lambda x: x + 1, lambda x: x * 3, abs], []
    for k in range(len(steps)):
        n = steps[k](n)
    for k in range(3):
        parts.append(n + k)
    return sum(parts)


@case
def host_while(n):
    stack = [1, 2, 3]
    while stack:
        n = n * 2 + stack.pop()
    return n


@case
def walrus(n):
    total = 0
    while (n := n - 3) > 0:
        total += n
    return total * 100 + n


@case
def closure_assigns(n):
    total = 0

    def add(x):
        nonlocal total
        if x % 2:
            return
        total += x

    for k in range(n):
        add(k)
    add(n)
    return total


@case
def tuple_results(n):
    def split(x):
        if x > 8:
            return x - 8, True
        return 0, False

    rest, is_large = split(n)
    return rest + is_large * 100


class Kind(enum.IntEnum):
    FIRST = 4
    SECOND = 5


@case
def match_integers(n):
    match n:
        case 0 | 1:
            return 10
        case Kind.FIRST:
            y = 20
        case x if x % 5 == 0:
            y = x * 2
        case _:
            y = -n
    return y


@case
def match_tuples(n):
    match n % 3, n % 2 == 0, "mode":
        case (_, _, "other"):
            return 0
        case (0, True, _):
            return 1
        case (1, even, _) | (2, even, "mode") if even:
            return 2
        case (a, *_):
            return 10 + a


@case
def membership(n):
    return (n in (1, 5, 7)) + 2 * (n not in range(3, 9)) + 4 * ((n % 2, n % 3) == (1, 2))


@case
def standard_functions(n):
    x = float(n) - 5.5
    whole = int(x) + math.floor(x) + round(x) + min(n, 3, 9) + max([n, 4]) + abs(n - 6) + divmod(n, 5)[1]
    return whole + math.sqrt(abs(x)) + np.sin(x) + math.atan2(1, x) + any(n == k for k in (2, 3))


@case
def bits(n):
    return (n << 3 | 5) ^ (~n >> 1) & 0xFF


@case
def literal_has_methods(n):
    best = 100.0
    for k in range(n):
        best = min(best, abs(k - 3.5))
    return best


@case
def unset_until_the_loop_ends(n):
    while True:
        half = n // 2
        if half < 2:
            break
        n = half
    return half


def unsigned(n):
    return um.UInt(n) if isinstance(n, um.Value) else n


def byte(n):
    return um.UByte(n) if isinstance(n, um.Value) else n


@case
def counter_keeps_its_sign_beside_an_unsigned(n):
    total = 0.0
    for k in range(3):
        total += unsigned(n) + k
        total += (k * 2 - 3) * 0.5 + (-k) / 4 + k // -2
    return total


@case
def counter_meets_both_signs(n):
    total = 0.0
    for k in range(4):
        total += unsigned(n) * k + (n - 9 + k) * 1.0 + min(unsigned(n), k) + (unsigned(n) + 1 + (k - 1))
    return total


@case
def negative_offsets_from_an_unsigned(n):
    total = 0
    for dx in range(-2, 3):
        total += max(unsigned(n) + dx, 0) + (unsigned(n) + dx) % 7 + (dx < unsigned(n))
    return total


@case
def variable_goes_below_zero_after_meeting_an_unsigned(n):
    left = 3
    while left < unsigned(n) and left > -2:
        left -= 1
    return left


@case
def no_index_yet(n):
    best = -1
    for k in range(8):
        if unsigned(n) == k * 2:
            best = k
    return best


@case
def widened_shift(n):
    total = 0.0
    for k in range(40):
        total += (um.Long(1 << k) if isinstance(n, um.Value) else 1 << k) * 1.0 if k == n + 24 else 0.0
    return total


@case
def unrolled_sums_of_bytes(n):
    total = 0
    for k in um.unroll(range(3)):
        total += byte(n + 200 + k)
    return total + sum(byte(n + 100) for _ in range(4))


@case
def range_of_bytes(n):
    total = 0
    for k in range(byte(255 - n), -1, -1):
        total += k * 300
    return total


@case
def in_ranges(n):
    tests = (
        n / 2 in range(2, 5),
        unsigned(n) in range(-3, 10**12, 4),
        n - 8 in range(10**9, -6, -5),
        byte(n) in range(3, 1000),
        n in range(5, 5),
        n in range(7, 10**12, 10**11),
    )
    return sum(test * 2**at for at, test in enumerate(tests))


@case
def counter_as_a_key_and_an_exponent(n):
    total = 0
    for k in range(3):
        total += {0: 5, 2: n}.get(k, 100)
    for k in range(4):
        total += 3**k
    return total


@case
def a_failed_pattern_binds_nothing(n):
    y = 50
    match (n % 3, n):
        case (0, y):
            pass
        case (1, y) if y > 5:
            y += 100
    return y


@case
def objects_in_a_list(n):
    rows = [[0], [1]]
    for _ in range(3):
        for row in rows:
            row.append(n)
    return len(rows[0]) + rows[1][3]


@case
def long_rows_of_branches(n):
    last = count = 0
    for k in um.unroll(range(110)):
        if n * 7 > k:
            last = k
            count += 1
    return min(unsigned(n) * 100, last + count)


@case
def signed_beside_every_width(n):
    total, wide = 0, um.Long(n) if isinstance(n, um.Value) else n
    for k in range(3):
        total += (k - 1 < unsigned(n)) + 10 * (k - 1 == unsigned(n)) + 100 * (k - 1 < wide)
    below = (n > 3) - 1
    return total + (unsigned(n) + 1 + below) * 1.0 + below * 0.5 + unsigned(n) * (-1 if n % 2 else 1)


@case
def negative_bounds_beside_an_unsigned(n):
    total = 0
    for k in range(-2, unsigned(n)):
        total += k
    for k in range(unsigned(n), -3, -1):
        total += k * 100
    return total


@case
def lists_that_are_variables_stay_lists(n):
    rows = [[1, 2], [3, 4]] if n % 3 else [[5, 6], [7, 8]]
    if n > 2:
        rows[0], rows[1] = rows[1], rows[0]
    rows[n % 2][0] += 0.5
    return sum(rows[0] + rows[1][::-1] * 2) + (10 if rows else 0) + (rows[0] == [3, 4])


@case
def lists_that_take_turns(n):
    old, new = [1, 2], [3, 4]
    for _ in range(n):
        for k in range(2):
            new[k] = old[1 - k] + 1
        old, new = new, old
    return old[0] + new[1] * 100


@case
def a_bool_beside_a_number(n):
    x = 0
    if n > 2:
        x = n > 4
    return x + (n > 9 or 2.5)


@case
def counter_in_a_name(n):
    total, weights = 0, {"w0": n, "w1": 2}
    for k in range(2):
        total += weights.get(f"w{k}", 100)
    return total


@case
def an_iterator_ends(n):
    total, pairs = 0, zip([1, 2], [n, 4], strict=True)
    for _ in range(3):
        for a, b in pairs:
            total += a * b
    return total


@case
def more_of_math_and_numpy(n):
    return math.hypot(n, 1, 2) + np.square(n) + np.clip(n, 2, None) + math.copysign(1, -2.0 * n % 2.0)


@case
def a_later_type_does_not_reach_back(n):
    x = z = 0
    if n > 2:
        x = z = 1
    before = x - 1 + [5, 6][z]
    if n > 4:
        x, z = unsigned(n), 0.5
    return before * 0.25 + x + z


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_agrees_with_python(device, function):
    @um.kernel
    def each(out: um.Buffer[um.Float]):
        i = um.dispatch_id().x
        out[i] = function(um.Int(i))

    out = np.zeros(16, np.float32)
    device.compile(each).dispatch(len(out), out)
    np.testing.assert_allclose(out, [function(n) for n in range(len(out))], rtol=1e-5)
