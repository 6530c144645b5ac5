"""What NumPy calls an operator, where that differs."""

NUMPY_NAMES = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "lesser": "less",
    "lesser_equal": "less_equal",
}
