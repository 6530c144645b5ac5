"""Choosing between the CPU and the GPU."""
