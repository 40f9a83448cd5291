"""Builds a small chain of operators, and saves it to the file that is named."""

import sys

from opgate.graph import Builder

b = Builder("residual")
x = b.parameter("x", "bfloat16", (4, 256))
h = b.parameter("h", "bfloat16", (4, 256), "state")
gamma = b.parameter("gamma", "bfloat16", (256,), "weight")

norm = b.call("add_rms_norm", name="norm", x1=x, x2=h, gamma=gamma, epsilon=1e-5)
b.alias(h, norm["x_out"])
b.output("y", b.call("swi_glu", x=norm["y"])["out"])

graph = b.build()
print(graph)
graph.save(sys.argv[1])
