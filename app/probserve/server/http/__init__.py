"""Processes, connections, and moving bodies in and out."""
