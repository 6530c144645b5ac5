"""From what a caller names, to an operation's arrays."""
