"""The HTTP service."""

from probserve.server.app import create_app

__all__ = ["create_app"]
