"""The engine's job for a table, and the columns that come of its result."""
