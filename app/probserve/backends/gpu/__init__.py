"""The GPU's backend. Importing it does not import CuPy."""
