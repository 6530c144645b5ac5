"""What computes. A backend gets a checked call and makes no decisions."""
