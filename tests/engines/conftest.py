import sys

import duckdb
import polars as pl
import pytest


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    if not request.config.getoption("--spark"):
        pytest.skip("needs PySpark and Java: run `make spark`")
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # The queries are tiny.
        "spark.driver.host": "127.0.0.1",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=["duckdb", "polars", "spark"])
def scan(request):
    """A function that opens a Parquet file as a lazy frame of each engine."""
    if request.param == "spark":
        read = request.getfixturevalue("spark").read.parquet
    else:
        read = duckdb.read_parquet if request.param == "duckdb" else pl.scan_parquet
    return lambda path: read(str(path))


@pytest.fixture
def lazy(scan, tmp_path):
    """A function that puts some columns into a lazy frame of each engine."""

    def store(columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        pl.DataFrame(columns).write_parquet(path)
        return scan(path)

    return store
