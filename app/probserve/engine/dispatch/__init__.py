"""Choosing between the CPU and the GPU, and falling back when the GPU fails."""
