"""Arrays, autograd, a custom operator, a cached graph and a benchmark. Run with PYTHONPATH=python."""

from typing import Any

import opperf
from opperf import autograd, nd, sym
from opperf.operator import Arrays, CustomOp, CustomOpProp


class Cube(CustomOp):
    def forward(
        self, is_train: bool, req: list[str], in_data: Arrays, out_data: Arrays, aux: Arrays
    ) -> None:
        self.assign(out_data[0], req[0], in_data[0].asnumpy() ** 3)

    def backward(
        self,
        req: list[str],
        out_grad: Arrays,
        in_data: Arrays,
        out_data: Arrays,
        in_grad: Arrays,
        aux: Arrays,
    ) -> None:
        self.assign(in_grad[0], req[0], 3 * in_data[0] ** 2 * out_grad[0])


@opperf.operator.register("cube")
class CubeProp(CustomOpProp):
    def create_operator(self, ctx: opperf.Context, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        return Cube()


x = nd.array([1, 2, 3])
x.attach_grad()
graph = opperf.CachedOp(sym.sum(sym.Custom(sym.var("x"), op_type="cube")) + 1)
with autograd.record():
    y = graph(x)
y.backward()
print(y.asscalar(), x.grad)

results = opperf.run_performance_test(nd.add, [{"lhs": (256, 256), "rhs": (1, 256)}], runs=5)
print(results[0]["add"][0]["avg_time_forward_add"], "ms")
