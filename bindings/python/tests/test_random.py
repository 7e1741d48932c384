"""Seeded random functions, as plain Python and on the device. `UMBEL_PYTHON_PROGRAMS` sets how many."""

import os
import random
import runpy

import numpy as np
import pytest
import umbel as um

NAMES = "abcd"


class Writer:
    """Every number stays small and exact. Some names start as literals, so tracing must find out that they vary."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def number(self, names, depth=2):
        pick = self.random.choice
        if depth == 0:
            return pick([pick(names), pick(names), str(self.random.randrange(-3, 9))])
        left, right = self.number(names, depth - 1), self.number(names, depth - 1)
        forms = [
            left,
            str(self.random.randrange(5)),
            f"({left} + {right})",
            f"({left} * {right} % 13)",
            f"({left} - {right}) // 2",
            f"row[({left}) % 3]",
            f"({left} if {self.condition(names, 0)} else {right})",
            f"min({left}, {right})",
        ]
        return pick(forms)

    def condition(self, names, depth=1):
        left, right = self.number(names, depth), self.number(names, 0)
        test = self.random.choice([f"{left} < {right}", f"({left}) % 3 == 0", f"0 < {left} <= {right}", "flag"])
        if depth and self.random.random() < 0.3:
            return f"({test} {self.random.choice(['and', 'or', 'and not'])} {self.condition(names, 0)})"
        return test

    def block(self, names, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(names, depth, in_loop)]
        if self.random.random() < 0.3:
            lines.append(
                self.random.choice([f"return {self.number(names)} + total", *["break", "continue"] * in_loop * 2])
            )
        return ["    " + line for line in lines]

    def statement(self, names, depth, in_loop):
        name, other = self.random.sample(NAMES, 2)
        value, kind = self.number(names), self.random.randrange(14 if depth else 8)
        if kind < 8:
            return [
                f"{name} = ({value}) % 50",
                f"{name} = {self.random.randrange(4)}",
                f"{name}, {other} = {other}, ({value}) % 7",
                f"row[({self.number(names, 0)}) % 3] = ({value}) % 9",
                f"total += ({value}) * 0.5",
                f"flag = {self.condition(names)}",
                f"bump(({value}) % 5)",
                f"{name} += 1",
            ][kind : kind + 1]
        if kind < 11:
            lines = [f"if {self.condition(names)}:", *self.block(names, depth - 1, in_loop)]
            return lines + (["else:", *self.block(names, depth - 1, in_loop)] if kind > 8 else [])
        self.loops += 1
        counter = f"k{self.loops}"
        ranges = ["range(3)", "range(0)", "(2, 1)", f"range(({value}) % 4)", f"range(({value}) % 5, -1, -2)"]
        head = [f"for {counter} in {self.random.choice(ranges)}:"]
        if kind == 13:
            head = [f"{counter} = 0", f"while {counter} < 3 and {self.condition(names)}:", f"    {counter} += 1"]
        lines = head + self.block([*names, counter], depth - 1, True)
        return lines + (["else:", *self.block(names, depth - 1, in_loop)] if self.random.random() < 0.2 else [])

    def function(self):
        start = [f"{name} = {self.random.choice(['n', 'n % 3', '0', '2'])}" for name in NAMES]
        start += ["row, total, flag = [0, 1, 2], 0, False", "def bump(x):", "    nonlocal d", "    if x > 2:"]
        start += ["        return", "    d += x"]
        body = [line for _ in range(4) for line in self.statement([*NAMES, "n"], 3, False)]
        end = "return a + 3 * b + 7 * c + 11 * d + row[0] - row[2] + total + flag"
        return "def function(n):\n" + "".join(f"    {line}\n" for line in [*start, *body, end])


@pytest.mark.parametrize("seed", range(int(os.environ.get("UMBEL_PYTHON_PROGRAMS", "40"))))
def test_random_function(tmp_path, seed):
    source = Writer(seed).function()
    (tmp_path / "program.py").write_text(source)
    function = um.callable(runpy.run_path(str(tmp_path / "program.py"))["function"])

    @um.kernel
    def each(out: um.Buffer[um.Float]):
        i = um.dispatch_id().x
        out[i] = function(um.Int(i))

    out = np.zeros(12, np.float32)
    um.Device("reference").compile(each).dispatch(len(out), out)
    assert out.tolist() == [function(n) for n in range(len(out))], source
