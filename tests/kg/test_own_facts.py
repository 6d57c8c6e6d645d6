import pytest
from hypothesis import given
from hypothesis import strategies as st

import kg
import training
from kg.errors import InputError
from kg.load.table import read_table
from tests.support import give_embedding, kg_command, kg_json, write_dump

CLEAN = [("guide dog", "IsA", "dog", 2.5), ("nan", "Chases", "null", 1.0)]


def read(tmp_path, text):
    (tmp_path / "facts.csv").write_bytes(text.encode())
    return read_table(tmp_path / "facts.csv").drop("line").rows()


@pytest.mark.parametrize(
    "text",
    [
        "guide dog,IsA,dog,2.5\nnan,Chases,null\n",
        "\ufeffSubject;Predicate;Object;Weight\r\nguide dog;IsA;dog;2,5\r\n;;;\r\n\r\nnan;Chases;null;\r\n",
        'My facts,,,\n\nhead, relation, tail, weight\n"guide dog", IsA, dog, 2.5\nnan, Chases, null, 1',
        "My facts\nguide dog\tIsA\tdog\t2.5\nnan\tChases\tnull\t1\n",
        "weight|note|RELATION|start|end\n2.5|x|IsA|guide dog|dog\n||Chases|nan|null\n",
        "von,was,nach,Gewicht\nguide dog,IsA,dog,2.5\nnan,Chases,null,1\n",
        '"guide dog" IsA dog 2.5\nnan  Chases null\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,IsA,b\nc,IsA\n", "line 2: expected"),
        ("a,IsA,b\n\nc,,d\n", "line 3: expected"),
        ("a,IsA,b,1\nc,IsA,d,heavy\n", "line 2: the weight 'heavy'"),
        ("a;IsA;b;1,500\n", "decimal comma or a thousands"),
        ('a,IsA,b\n"c,IsA,d\n', "line 2: bad quoting"),
        ("subject,relation,thing\na,IsA,b\n", "may be a header"),
        ("relation,end,weight\nIsA,dog,2\n", "may be a header"),
        ("start,relation,end\n", "no triples"),
    ],
)
def test_a_bad_table_names_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_any_text_gives_triples_or_a_message(tmp_path):
    @given(st.text(alphabet='ab1,;\t "\n#.', max_size=40))
    def check(text):
        try:
            assert all(all(row[:3]) for row in read(tmp_path, text))
        except InputError as error:
            assert "facts.csv" in str(error)

    check()


def test_a_table_as_the_whole_graph(graph, tmp_path):
    names = ['say "hi"', "back\\slash", "<b>x</b>", "😀", "=1+1", "nan", "null", "C++", "C#"]
    (tmp_path / "facts.tsv").write_text(
        "".join(f"{name}\tis a\tAn Odd Thing\n" for name in names) + "C++\tTreated by\tC#\t3\nC#\ttreated_by\tnan\n",
        encoding="utf-8",
    )
    assert kg_json("load", tmp_path / "facts.tsv") == {"concepts": 10, "edges": 11, "skipped": {}}
    assert graph.info()["relations"] == {"/r/IsA": 9, "/r/Treated_by": 2}
    assert [graph.edges(name, relation="IsA")[0].surface_start for name in names] == names
    training.train_embedding(dim=4, epochs=1)
    assert {edge.end for edge in graph.subgraph(kg.Dialog("nan", ["null?"]), threshold=0)[0].edges} == {
        "/c/en/odd_thing"
    }

    before = graph.cypher("MATCH (a)-[r]->(b) RETURN a.uri, type(r), b.uri, r.weight ORDER BY r.row").rows
    for name in ("out.csv", "out.tsv.gz"):
        assert kg_json("export", tmp_path / name)["edges"] == 11
        graph.load(tmp_path / name)
        assert graph.cypher("MATCH (a)-[r]->(b) RETURN a.uri, type(r), b.uri, r.weight ORDER BY r.row").rows == before
    assert graph.export(tmp_path / "some.tsv", relation="treatedby", min_weight=2)["edges"] == 1
    assert (
        tmp_path / "some.tsv"
    ).read_text() == "start\trelation\tend\tweight\n/c/en/c++\t/r/Treated_by\t/c/en/c#\t3.0\n"


def test_added_facts_append_ids_and_reach_subgraphs_and_embeddings(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    before, dialog = graph.info(), kg.Dialog("a dog", ["is that an agility course"])
    assert graph.subgraph(dialog)[0].seeds == ["/c/en/dog"]
    (tmp_path / "mine.csv").write_text("a dog,Trains on,agility course\ndog,IsA,pet,9\n")
    added = kg_json("load", tmp_path / "mine.csv", "--add")
    assert added == {"concepts": 31, "edges": 28, "added": 1, "skipped": {"already_present": 1}}
    assert graph.cypher("MATCH (c:Concept {name: 'agility course'}) RETURN c.id AS id")[0]["id"] == 30
    after = graph.info()
    assert after["fingerprint"] == before["fingerprint"]
    assert after["revision"] != before["revision"]
    (edge,) = graph.subgraph(dialog)[0].edges  # The new concept takes its one neighbour's vector.
    assert (edge.start, edge.relation, edge.end, edge.score) == ("/c/en/dog", "trains_on", "/c/en/agility_course", 1.0)
    assert "trains_on" in training.triples_from_graph(graph).relations
    assert graph.edges("dog", source="/d/user/mine").total == 1

    (tmp_path / "bad.csv").write_text("cat,IsA,hunter\ncat,3,mouse\n")
    assert "line 2: '3' cannot be a relation" in kg_command("load", tmp_path / "bad.csv", "--add", fails=True)
    (tmp_path / "swapped.csv").write_text("".join(f"cat,thing{n},IsA\n" for n in range(2100)))
    assert "the relation is the second column" in kg_command("load", tmp_path / "swapped.csv", "--add", fails=True)
    assert graph.load(tmp_path / "mine.csv", add=True)["added"] == 0
    assert graph.info() == after


def test_a_cell_in_braces_does_not_make_a_table_a_dump(graph, tmp_path):
    (tmp_path / "facts.tsv").write_text("template\tIsA\t{x}\n")
    graph.load(tmp_path / "facts.tsv")
    assert graph.edges("{x}")[0].start == "/c/en/template"
