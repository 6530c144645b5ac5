"""Decides what a request means and whether it is valid, then has a backend compute it."""
