import kg
from tests.support import kg_command


def test_only_the_graph_says_where_unseen_things_are_found(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_HOME", str(tmp_path))
    monkeypatch.setenv("NEO4J_URI", "unusable://")  # The demo must not go near the user's own server.
    printed = kg_command("demo").splitlines()
    rows = {line.split()[0]: [float(x) for x in line.split()[1:]] for line in printed if line.startswith("kbgn")}
    assert rows["kbgn"][-1] < 0.3
    assert rows["kbgn-gcn"][-1] > 0.9
    assert min(rows["kbgn"][-2], rows["kbgn-gcn"][-2]) > 0.9
    assert any("atlocation" in line for line in printed)
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]
    assert kg.Graph(tmp_path / "demo").status()["state"] == "stopped"


def test_a_folder_that_the_demo_did_not_make_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_HOME", str(tmp_path))
    (tmp_path / "demo" / "slides").mkdir(parents=True)
    assert "already exists" in kg_command("demo", fails=True)
    assert (tmp_path / "demo" / "slides").exists()
