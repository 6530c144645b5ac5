"""Maximising many objectives at once. Nothing here knows a distribution or a family."""
