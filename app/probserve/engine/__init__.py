"""Plans, broadcasting and running. It imports no family, and knows no HTTP."""
