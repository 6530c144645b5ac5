"""The Python client: the library's functions, answered by a server."""

from probserve.client.clients import AsyncClient, Client
from probserve.engine.foreign_arrays import Kept

__all__ = ["AsyncClient", "Client", "Kept"]
