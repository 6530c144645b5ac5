"""What exists, as data. Routes, schemas, models and checks all derive from it."""
