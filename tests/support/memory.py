import tracemalloc

import pyarrow as pa

_POOLS = []  # each must outlive what was allocated from it


def peak_of(work):
    """What `work` returns, and the most bytes that it held at once."""
    usual = pa.default_memory_pool()
    _POOLS.append(counted := pa.proxy_memory_pool(usual))  # tracemalloc does not see Arrow's
    pa.set_memory_pool(counted)
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] + counted.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)
