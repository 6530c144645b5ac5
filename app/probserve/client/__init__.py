"""The Python client: the library's functions, answered by a server."""

from probserve.client.clients import AsyncClient, Client
from probserve.client.kept import Kept

__all__ = ["AsyncClient", "Client", "Kept"]
