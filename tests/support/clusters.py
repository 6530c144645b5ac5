import contextlib

from distributed import Client, LocalCluster


@contextlib.contextmanager
def running_cluster():
    """A client of two worker processes of one thread, which listen on loopback alone."""
    with (
        LocalCluster(
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            n_workers=2,
            threads_per_worker=1,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
