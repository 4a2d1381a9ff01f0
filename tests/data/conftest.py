import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster_client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(cluster_client):
    with dask.config.set(scheduler=cluster_client):
        yield cluster_client
