"""Runs a kernel that TVM compiled between built-in operators. It needs `pip install apache-tvm`."""

import tvm  # type: ignore[import-not-found]

import opperf
from opperf import nd

n = tvm.te.var("n")
a, b = tvm.te.placeholder((n,)), tvm.te.placeholder((n,))
c = tvm.te.compute((n,), lambda i: 2 * a[i] + b[i])
kernel = tvm.compile(tvm.te.create_prim_func([a, b, c]), target="llvm")

axpy = opperf.to_async(kernel, const_loc=[0, 1])
x, y = nd.array([1, 2, 3]), nd.empty(3)
axpy(x, nd.square(x), y)  # queued; it reads two arrays and writes y
x += 100  # waits until the kernel has read x
print((y + x).asnumpy())
