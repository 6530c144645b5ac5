"""What `probserve.torch` and `probserve.jax` share. Only `torch_operators` imports a framework.

A caller's arguments become an `Expression` and its operands, the framework's own arrays. A `Step`
is that expression's value or one of its derivatives, and `evaluate` computes a step.
"""
