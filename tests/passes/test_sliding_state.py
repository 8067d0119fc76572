"""The history of a streaming model is updated where it lies."""

from tests.ops.weighted_models import Net
from tests.schedule.test_control_flow import handle
from tests.support import assert_matches_reference


class Streaming(Net):
    def __init__(self, seed=0):
        super().__init__("int8", seed)
        self.setup = self.subgraph()
        self.add("CALL_ONCE", [], [], init_subgraph_index=self.setup)

    def rows(self, x, first, count):
        shape = (1, count, *x.shape[2:])
        if shape == x.shape:
            return x
        return self.add("SLICE", [x, [0, first, 0, 0], list(shape)], self.like(x, shape=shape))

    def window(self, x, stored, kept, skipped=0):
        """The last `kept` rows of a variable of `stored` rows, then x. All but `skipped` go back to its end."""
        name, shape = f"history of {x.name}, {self.between(0, 10**6)}", (1, stored, *x.shape[2:])
        first = self.setup.constant(self.random.integers(-128, 128, shape), "int8", x.scale, x.zero_point)
        self.setup.add("ASSIGN_VARIABLE", [handle(self.setup, name), first], [])
        variable, length = handle(self, name), kept + x.shape[1]
        self.old = self.add("READ_VARIABLE", [variable], self.like(x, shape=shape))
        parts = [self.rows(self.old, stored - kept, kept), x]
        window = self.add("CONCATENATION", parts, self.like(x, shape=(1, length, *x.shape[2:])), axis=1)
        self.add("ASSIGN_VARIABLE", [variable, self.rows(window, length - stored - skipped, stored)], [])
        return window


def test_a_long_history_is_held_once():
    net = Streaming()
    for stored, kept in [(60, 60), (41, 40)]:
        window = net.window(net.activations((1, 1, 1, 16)), stored, kept)
        net.convolve(window, (kept + 1, 1), 16, kind="DEPTHWISE_CONV_2D", padding="VALID")
    plan = assert_matches_reference(net, checked=True)
    assert plan.state_bytes == (61 + 41) * 16
    assert plan.arena_bytes <= 4 * 16


def test_random_histories_match_the_reference():
    net = Streaming(1)
    for _ in range(14):
        x, kept = net.activations((1, net.between(1, 3), 1, 4)), net.between(1, 9)
        stored = net.between(kept, kept + x.shape[1])
        window = net.window(x, stored, kept, skipped=int(stored < kept + x.shape[1] and net.pick(0, 0, 1)))
        changed = net.add("LEAKY_RELU", [window], net.like(window), alpha=0.5)  # This must not work in place.
        net.output(changed, *net.pick([], [], [window], [net.old]))
    plan = assert_matches_reference(net)
    assert any(layer.kernel.macro == "state.move_rows" for layer in plan.layers)
