"""Whatever is claimed of symbolic dims holds for every value of their symbols."""

import operator

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tfgraph_import.graph import dims

N, M = dims.symbol("n"), dims.symbol("m")
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (operator.floordiv, operator.floordiv),
    "%": (operator.mod, operator.mod),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
}
FORMULAS = st.recursive(
    st.sampled_from(["n", "m"]) | st.integers(-4, 9),
    lambda inner: st.tuples(st.sampled_from(sorted(OPERATIONS)), inner, inner),
    max_leaves=7,
)


def worked_out(formula, values, symbolic):
    if isinstance(formula, tuple):
        name, *operands = formula
        return OPERATIONS[name][not symbolic](*(worked_out(operand, values, symbolic) for operand in operands))
    return values.get(formula, formula)


@settings(max_examples=1500)
@given(FORMULAS, FORMULAS)
@example(("//", ("+", ("//", ("+", "n", 1), 2), 1), 2), ("//", ("+", "n", 3), 4))
def test_arithmetic_and_comparisons_are_sound(first, second):
    for values in ({"n": n, "m": m} for n in (0, 1, 2, 7) for m in (0, 1, 3, 12)):
        try:
            a, b = (worked_out(formula, values, False) for formula in (first, second))
        except ZeroDivisionError:
            continue
        x, y = (worked_out(formula, {"n": N, "m": M}, True) for formula in (first, second))
        assert (dims.evaluate(x, values), dims.evaluate(y, values)) == (a, b)
        assert a == b or x != y
        assert a >= b or not dims.at_least(x, y)
        assert a != b or not dims.differ(x, y)


def test_common_sizes_simplify():
    assert dims.ceildiv(dims.ceildiv(N, 2), 2) == (N + 3) // 4
    assert dims.exact_quotient((N + 1) * (M - 2) * 6, (N + 1) * 2) == 3 * M - 6
    assert (2 * N + 1) % 2 == 1
    assert dims.maximum(N, 0) == N
    assert str(N * M * 2 - N + 1) == "2*m*n - n + 1"


def test_two_unknowns_are_neither_equal_nor_different():
    assert N != M
    assert not dims.differ(N, M)
    assert not dims.differ(N, 0)
