"""Every test that needs Neo4j gets a real one: in a container where a Docker engine answers, else our own."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from playwright.sync_api import sync_playwright

import kg
from kg.server.endpoint import Endpoint
from kg.server.jars import VERSION
from kg.server.managed import ManagedServer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=set(Phase) - {Phase.explain},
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
        patch.setenv("HF_HUB_OFFLINE", "1")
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


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Tiny untrained models of the kinds that the hub has, each in a folder."""
    import torch
    import transformers as tf

    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    resnet = tf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], out_features=["stage2"])
    layers = {f"{part}_{name}": n for part in ("encoder", "decoder") for name, n in (("layers", 1), ("ffn_dim", 16))}
    detr = tf.DetrConfig(
        backbone_config=resnet, d_model=16, num_queries=40, id2label={0: "dog", 1: "park", 2: "cat"}, **layers
    )
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "is", "there", "dog", "cat", "##s", "yes", "no", "only"]
    parts = {
        "detector": (tf.DetrForObjectDetection(detr), tf.DetrImageProcessor()),
        "resnet": (tf.ResNetModel(resnet), tf.ConvNextImageProcessor()),
        "vit": (tf.ViTModel(tf.ViTConfig(image_size=32, patch_size=8, **small)), tf.ViTImageProcessor()),
        "text": (
            tf.BertModel(tf.BertConfig(vocab_size=len(words), **small)),
            tf.BertTokenizer(vocab={word: n for n, word in enumerate(words)}),
        ),
    }
    parts["detector"][0].class_labels_classifier.bias.data[0] = 3  # so that it is sure of something
    for name, each in parts.items():
        for part in each:
            part.save_pretrained(folder / name)
    return {name: str(folder / name) for name in parts}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty feature store, for tests that need no graph."""
    from loaders import FeatureStore

    monkeypatch.setenv("KG_HOME", str(tmp_path / "home"))
    return FeatureStore()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--disable-quic"]
        )
