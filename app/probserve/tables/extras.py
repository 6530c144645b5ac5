"""The optional packages that formulas and Dask need."""

import importlib
from typing import Any


class MissingExtra(ImportError):
    """Its message says what to install."""


def load(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        extra = "dask" if package in ("dask", "distributed") else "tables"
        raise MissingExtra(
            f"This needs {package}, which comes with the `{extra}` extra: "
            f"pip install 'probserve[{extra}]'"
        ) from error
