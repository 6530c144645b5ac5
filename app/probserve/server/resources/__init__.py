"""What requests share and wait for: memory, threads and kept tensors."""
