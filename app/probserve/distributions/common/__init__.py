"""What the distributions' modules share."""
