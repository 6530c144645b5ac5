"""What computes. A backend gets a planned call, and makes no decisions."""
