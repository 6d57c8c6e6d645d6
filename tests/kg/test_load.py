import codecs
import gzip
import random

import pytest

from kg import state as states
from kg.errors import InputError, ServerError
from kg.load import dump, staged
from tests.support import FACTS, dump_line, give_embedding, kg_command, kg_json, write_dump

OTHER = [("sea", "IsA", "water"), ("dog", "IsA", "swimmer")]


def test_every_skipped_row_is_counted_by_reason(graph, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(dump, "BLOCK_BYTES", 1000)
    path = write_dump(tmp_path / "dump.csv")
    bad = [
        dump_line("a", "IsA", "b")[:-9] + "\n",
        "only\ttwo\n",
        dump_line("x" * 3000, "IsA", "b"),
        dump_line("a", "IsA", "b").replace("1.0", '"heavy"'),
    ]
    with path.open("a") as file:
        file.writelines(
            [dump_line("dog", "ExternalURL", "http://example.org/dog"), dump_line("cat", "IsA", "pet", 0.5), "\n", *bad]
        )
    result = graph.load(path)
    assert result == {
        "concepts": 30,
        "edges": len(FACTS) - 1,
        "skipped": {"language": 1, "external_url": 1, "malformed": 4, "duplicate": 1},
    }
    assert f"dump.csv, line {len(FACTS) + 5}: skipped" in capsys.readouterr().err
    assert graph.edges("cat", relation="IsA")[0].weight == 4.0
    info = kg_json("info")
    assert (info["edges"], info["relations"]["/r/FormOf"], info["merged_edges"], info["embedding"]) == (27, 2, 24, None)


def test_the_schema_is_as_documented(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"), ["en", "FR"])
    rows = graph.cypher(
        "MATCH (:Concept {uri: '/c/en/dog'})-[r:IsA]->(x) RETURN x.name, r.start_sense, r.end_sense ORDER BY r.weight"
    )
    assert [list(row.values()) for row in rows] == [["pet", None, None], ["pet", "n", "n/wn/animal"]]
    concepts = [row["c"] for row in graph.cypher("MATCH (c:Concept) RETURN c ORDER BY c.uri")]
    assert [each["id"] for each in concepts] == list(range(31))
    assert concepts[-1] == {"uri": "/c/fr/chien", "name": "chien", "language": "fr", "id": 30, "degree": 1}


def test_the_same_facts_in_any_form_give_the_same_fingerprint(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    expected = graph.info()["fingerprint"]
    lines = [dump_line(*fact) for fact in FACTS]
    random.Random(0).shuffle(lines)
    (tmp_path / "saved.gz").write_bytes(
        gzip.compress(codecs.BOM_UTF8 + "\n".join(lines).replace("\n", "\r\n").strip().encode())
    )
    assert kg_json("load", tmp_path / "saved.gz")["skipped"] == {"language": 1}
    assert graph.info()["fingerprint"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress("".join(dump_line(f"w{n}", "IsA", "b") for n in range(5000)).encode())[:-200], "cut short"),
        (dump_line("/c/fr/a", "IsA", "/c/fr/b").encode(), "no assertion in en .*1 language"),
        (b"".join([dump_line("a", "IsA", "b").encode()] * 999) + b"caf\xe9", "not UTF-8"),
        (b"", "holds no triples"),
    ],
    ids=["truncated", "language", "encoding", "empty"],
)
def test_a_bad_file_leaves_the_graph_whole(graph, tmp_path, content, message):
    graph.load(write_dump(tmp_path / "dump.csv"))
    before = graph.info()
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=message):
        graph.load(tmp_path / "bad")
    assert graph.info() == before
    assert "No such file" in kg_command("load", tmp_path / "absent.csv", fails=True)


def test_other_data_on_the_server_is_untouched(graph, tmp_path):
    graph.db.write("CREATE (:Concept {uri: 'urn:mine', id: 0})-[:IsA]->(:Person {name: 'mine'})")
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    graph.db.write("MATCH (p:Person), (c:Concept) WHERE c.name IN ['dog', 'cat'] CREATE (p)-[:OWNS {since: 3}]->(c)")
    assert graph.info()["edges"] == len(FACTS) - 1
    graph.load(write_dump(tmp_path / "other.csv", OTHER))
    assert graph.cypher("MATCH (c:Concept)-[r:IsA]->(:Person) RETURN c, properties(r) AS r").rows == [
        {"c": {"uri": "urn:mine", "id": 0}, "r": {}}
    ]
    owned = graph.cypher(
        "MATCH (:Person)-[:OWNS {since: 3}]->(c) RETURN c.name AS name, labels(c) AS labels ORDER BY name"
    )
    assert owned.rows == [{"name": "cat", "labels": ["KgRetired"]}, {"name": "dog", "labels": ["Concept"]}]
    assert graph.info()["concepts"] == 4


def test_someone_elses_conceptnet_is_not_replaced(graph, tmp_path):
    graph.db.write("CREATE (:Concept {uri: '/c/en/theirs'})")
    with pytest.raises(ServerError, match="did not load"):
        graph.load(write_dump(tmp_path / "dump.csv"))
    assert len(graph.cypher("MATCH (n) RETURN n")) == 1


def test_a_load_interrupted_at_any_write_leaves_the_old_graph_or_a_switch_that_a_rerun_finishes(
    graph, tmp_path, monkeypatch
):
    old, new = write_dump(tmp_path / "old.csv", FACTS[:3]), write_dump(tmp_path / "new.csv", OTHER)
    monkeypatch.setattr(staged, "BATCH", 2)
    real, seen = graph.db.session, set()
    for stop_at in range(100):
        graph.load(old)
        writes = iter(range(100))

        def session(*, write=False, writes=writes, stop_at=stop_at, **options):
            if write and next(writes) == stop_at:
                raise KeyboardInterrupt
            return real(write=write, **options)

        with monkeypatch.context() as patch:
            patch.setattr(graph.db, "session", session)
            try:
                graph.load(new)
                break
            except KeyboardInterrupt:
                pass
        try:
            ends = {edge.end for edge in graph.edges("dog")}
            assert ends in ({"/c/en/pet", "/c/en/bark"}, {"/c/en/swimmer"})
            seen.add(len(ends))
        except ServerError as error:
            assert "run `kg load` again" in str(error)
            seen.add("refused")
        assert graph.load(new)["edges"] == 2
        assert graph.cypher("RETURN COUNT { () } AS nodes, COUNT { ()-->() } AS edges")[0] == {"nodes": 5, "edges": 2}
    assert seen == {2, "refused", 1}


def test_a_newer_format_is_refused(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    states.update(graph.db, format=states.FORMAT + 1)
    for action in (graph.info, lambda: graph.edges("dog"), lambda: graph.load(tmp_path / "dump.csv")):
        with pytest.raises(InputError, match="upgrade conceptdialog"):
            action()


def test_the_makers_sample(graph, public_data):
    result = graph.load(public_data / "conceptnet" / "makers-sample.csv", "all")
    assert result["edges"] + sum(result["skipped"].values()) == 764
    assert set(result["skipped"]) == {"external_url"}
    assert len(graph.info()["languages"]) > 50
