"""What `probserve.torch` and `probserve.jax` share. It imports neither framework.

A caller's arguments become an `Expression` and its operands, the framework's own arrays. A `Step`
is that expression's value or one of its derivatives, and `evaluate` computes a step.
"""
