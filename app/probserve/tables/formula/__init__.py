"""A regression's inputs, from a formula such as `visits ~ age + C(plan)`. None of it is run."""
