"""Counting the operations in C."""

import pytest

from mcuplan.estimates.operations import OperationCounter


def counted(*texts, **arguments):
    counter = OperationCounter("net")
    *_, last = (counter.count(f"net_{i}", text, arguments) for i, text in enumerate(texts))
    return last


def test_operations_have_the_types_of_their_operands():
    struct = "typedef struct { int32_t step; double factor; } net_0;"
    kernel = """NET_KERNEL void net_1(const float *x, const net_0 *s, int64_t *y, int32_t i)
    {
        /* a / b */
        y[i * s->step] += (int64_t)(expf(x[i + 1] * 0.5f) / s->factor);
    }"""
    operations = +counted(struct, kernel).operations
    typed = {name for name in operations if name.split()[0] in ("int", "long", "float", "double", "expf")}
    arithmetic = {"int multiply", "int add", "float multiply", "double divide", "long add"}
    assert typed == {*arithmetic, "expf", "float to double", "double to long"}


def test_an_inline_function_counts_at_each_call_and_so_does_its_assembly():
    helper = (
        r'NET_HELPER int32_t net_0(int32_t a) { __asm__("1: muls %0, %0\n" "sxtb %0, %0" : "+l"(a)); return a / 3; }'
    )
    assert not +counted(helper).operations
    operations = counted(helper, "NET_KERNEL int32_t net_1(int32_t a) { return net_0(net_0(net_0(a))); }").operations
    assert (operations["int divide"], operations["assembly instruction"], operations["call"]) == (3, 3 * 2, 0)


@pytest.mark.parametrize(("arguments", "is_reached"), [({"rows": 8}, False), ({"rows": 7}, True), ({}, True)])
def test_a_constant_argument_can_rule_a_call_out(arguments, is_reached):
    kernel = """NET_KERNEL void net_0(int32_t rows)
    {
        int32_t rest = rows;
        int32_t pixels = rest % 2 ? 1 : 2;
        while (rest > 0) {
            if (pixels < 2) {
                net_one_pixel();
            }
            if (rest == 2) {
                net_last_pair();
            }
            rest -= 2;
        }
    }"""
    mentioned = counted(kernel, **arguments).mentioned
    assert ("net_one_pixel" in mentioned, "net_last_pair" in mentioned) == (is_reached, True)


def test_local_arrays_take_stack_and_static_ones_flash():
    kernel = "NET_KERNEL void net_0(void) { static const int16_t a[] = {1, 2, 3}; int8_t b[5][4]; const float *c[2]; }"
    operations = counted(kernel).operations
    assert (operations["bytes"], operations["stack"]) == (3 * 2, 5 * 4 + 2 * 4)
