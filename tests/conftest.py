"""Every test that needs Neo4j gets a real one: in a container where a Docker engine answers, else our own."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import kg
from kg.server.endpoint import Endpoint
from kg.server.jars import VERSION
from kg.server.managed import ManagedServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test can reach the user's server or files."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("NEO4J_")]:
            patch.delenv(name)
        patch.setenv("KG_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("PYSTOW_HOME", str(tmp_path_factory.mktemp("pykeen")))
        patch.setenv("KG_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1")
        patch.setenv("KG_PAGE_CACHE", "256m")
        yield


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _container():
    from testcontainers.neo4j import Neo4jContainer

    container = Neo4jContainer(f"neo4j:{VERSION}-community")
    container.with_env("NEO4J_dbms_usage__report_enabled", "false").with_env("NEO4J_client_allow__telemetry", "false")
    container.with_env("NEO4J_dbms_security_allow__csv__import__from__file__urls", "false")
    with container.with_bind_ports(7687, ("127.0.0.1", 0)):
        yield Endpoint(container.get_connection_url(), container.username, container.password, "neo4j")


@pytest.fixture(scope="session")
def endpoint(tmp_path_factory):
    if _docker_answers():
        with _container() as found:
            yield found
        return
    server = ManagedServer(tmp_path_factory.mktemp("server"))
    try:
        yield server.start()
    finally:
        server.stop()


@contextmanager
def _emptied(endpoint, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KG_HOME", str(home))
        patch.setenv("NEO4J_URI", endpoint.uri)
        patch.setenv("NEO4J_PASSWORD", endpoint.password)
        patch.setenv("NEO4J_DATABASE", "neo4j")
        graph = kg.connect()
        graph.db.write("MATCH (n) DETACH DELETE n")
        yield graph


@pytest.fixture
def graph(endpoint, tmp_path):
    """An empty database, reached as a user's own server is: through NEO4J_URI."""
    with _emptied(endpoint, tmp_path / "home") as found:
        yield found


@pytest.fixture(scope="module")
def module_graph(endpoint, tmp_path_factory):
    """As `graph`, for a module whose tests share one load and do not also use `graph`."""
    with _emptied(endpoint, tmp_path_factory.mktemp("home")) as found:
        yield found


@pytest.fixture(scope="session")
def public_data():
    """The public data sets, which are not in the repository."""
    folder = Path(os.environ.get("KG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set KG_TEST_DATA to the folder of public data")
    return folder
