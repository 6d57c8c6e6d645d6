import csv
import io
import itertools
import json
import math
import re

import networkx
import numpy as np
import py2neo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loaders
from kg.errors import InputError, NotFound, QueryTimeout
from tests.support import FACTS, give_embedding, kg_command, kg_json, write_dump

RANDOM = np.random.default_rng(0)
WEB = [
    (f"w{a}", "UsedFor", f"w{b}", float(RANDOM.integers(1, 4)))
    for a, b in np.unique(RANDOM.integers(25, size=(45, 2)), axis=0)
    if a != b
]
CHAIN = [(f"link{n}", "Causes", f"link{n + 1}", 1.0) for n in range(7)]
AWKWARD = ['"hi"', "back\\", "<b>x", "😀", "=1+1", "c++", "it's", "a,b", "\x1b[31m"]
EXTRA = [
    *WEB,
    *CHAIN,
    *((name, "RelatedTo", "odd", 1.0) for name in AWKWARD),
    ("the_who", "dbpedia/genre", "rock", 1.0),
]


@pytest.fixture(scope="module")
def graph(module_graph, tmp_path_factory):
    module_graph.load(write_dump(tmp_path_factory.mktemp("queries") / "dump.csv", FACTS + EXTRA), ["en", "fr"])
    give_embedding(module_graph, dim=16)
    return module_graph


def uri(name):
    return name if name.startswith("/") else f"/c/en/{name.split('/')[0]}"


def test_filtered_pages_join_to_exactly_the_rows_that_match(graph):
    @settings(max_examples=60)
    @given(
        term=st.sampled_from(["dog", "pet", "cat", "w3"]),
        relation=st.sampled_from([None, ["IsA"], ["HasA", "Synonym", "UsedFor"]]),
        direction=st.sampled_from(["both", "out", "in"]),
        language=st.sampled_from([None, "en", "fr"]),
        min_weight=st.sampled_from([None, 2]),
        source=st.sampled_from([None, "/d/sample", "/d/sample/isa", "/d/samp", "/s/sample/heavy"]),
        limit=st.integers(1, 4),
    )
    def check(term, limit, **filters):
        def passes(start, relation, end, weight):
            ways = {"out": [(start, end)], "in": [(end, start)], "both": [(start, end), (end, start)]}[
                filters["direction"]
            ]
            sources = {
                None: True,
                "/d/sample": True,
                "/d/sample/isa": relation == "IsA",
                "/d/samp": False,
                "/s/sample/heavy": weight > 1,
            }
            return (
                any(near == uri(term) and filters["language"] in (None, far[3:5]) for near, far in ways)
                and relation in (filters["relation"] or [relation])
                and weight >= (filters["min_weight"] or 0)
                and sources[filters["source"]]
            )

        expected = [(uri(a), f"/r/{r}", uri(b), w) for a, r, b, w in FACTS + EXTRA if passes(uri(a), r, uri(b), w)]
        pages = [
            graph.edges(term, limit=limit, offset=offset, **filters) for offset in range(0, len(expected) + 1, limit)
        ]
        found = [(edge.start, edge.relation, edge.end, edge.weight) for page in pages for edge in page]
        assert sorted(found) == sorted(expected)
        assert [row[3] for row in found] == sorted((row[3] for row in expected), reverse=True)
        assert {page.total for page in pages} == {len(expected)}
        many = graph.edges_of_many(["bone", term, "unheard"], limit=limit, **filters)
        assert (many[term].to_dict(), many["unheard"]) == (pages[0].to_dict(), None)

    check()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Ice Cream", "ice_cream"),
        ("a dog", "dog"),
        (" dog? ", "dog"),
        ("to ride a horse", "ride_horse"),
        ("/c/en/Dog/", "dog"),
        ("The Who", "the_who"),
        ("cats", "cats"),
        ("/c/en/dog/n", "dog/n"),
    ],
)
def test_typed_text_finds_its_term(graph, typed, meant):
    assert kg_json("edges", typed)["term"] == f"/c/en/{meant}"


def test_a_sense_and_another_language(graph):
    assert [(edge.start_sense, edge.end_sense) for edge in graph.edges("/c/en/pet/n/wn")] == [("n", "n/wn/animal")]
    assert graph.edges("/c/en/pet/n/w").total == 0
    assert graph.edges("Chien", term_language="fr")[0].end == "/c/en/dog"
    assert graph.edges("rock", relation="dbpedia").total == graph.edges("rock", relation="/r/dbpedia/genre").total == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["edges", "dgo"], "'dgo'.*did you mean /c/en/dog"),
        (["edges", "poodles"], "did you mean /c/en/poodle"),
        (["edges", "dog++"], "no concept 'dog\\+\\+'"),
        (["edges", "dog", "--relation", "UsedFro"], "'UsedFro'; did you mean UsedFor"),
        (["edges", "dog", "--language", "fra"], "language 'fra'; did you mean fr"),
        (["edges", "/c/de/hund"], "language 'de'; choose from en, fr"),
        (["edges", "dog", "--direction", "outt"], "did you mean out"),
        (["edges", "dog", "--limit", "-1"], "limit must be"),
        (["edges", ""], "empty"),
        (["related", "dgo"], "no vector.*did you mean /c/en/dog"),
        (["path", "dog", "a dog"], "needs two"),
        (["cypher", "MATCH (n) DETACH DELETE n"], "--write"),
        (["cypher", "MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS"], "write"),
        (["cypher", "CREATE USER x SET PASSWORD 'abcdefghij'"], "write"),
        (["cypher", "RETURN $absent"], "absent"),
        (["cypher", "RETRUN 1"], "RETRUN"),
    ],
)
def test_bad_input_is_named(graph, arguments, message):
    assert re.search(message, kg_command(*arguments, fails=True))
    assert graph.edges("dog").total == 10


@pytest.mark.parametrize("name", [*AWKWARD, "nan", "null", "007"])
def test_awkward_terms_stay_text(graph, name):
    if name.isprintable():
        assert graph.resolve(f"/c/en/{name}") == f"/c/en/{name}"
    result = graph.cypher("MATCH (c:Concept {uri: $uri}) RETURN c.name AS name", {"uri": f"/c/en/{name}"})
    assert json.loads(result.to_json())["rows"] == result.to_pandas().to_dict("records") == [{"name": name}]
    assert list(csv.reader(io.StringIO(result.to_csv())))[1] == [f"'{name}" if name[0] == "=" else name]
    assert "<b>" not in result._repr_html_()
    assert "\x1b" not in repr(result)


def best_paths(a, b, k, max_degree):
    """The documented rule, by enumeration."""
    whole = networkx.MultiGraph([(uri(start), uri(end), {"weight": weight}) for start, _, end, weight in WEB])
    listed = []
    candidates = []
    for path in networkx.all_simple_paths(networkx.Graph(whole), a, b, 4):
        if all(whole.degree[node] <= max_degree for node in path[1:-1]):
            steps = sum(1 / max(each["weight"] for each in whole[x][y].values()) for x, y in itertools.pairwise(path))
            candidates.append(
                (len(path), steps + sum(math.log10(1 + whole.degree[node]) / 3 for node in path[1:-1]), path)
            )
    for length, cost, path in sorted(candidates):
        if not any(2 < len(other) < length and set(other) <= set(path) for _, other in listed):
            listed.append((cost, path))
    return listed[:k]


def test_paths_are_the_best_by_the_documented_rule(graph):
    names = sorted({uri(name) for fact in WEB for name in fact[:3:2]})

    @settings(max_examples=40)
    @given(
        st.lists(st.sampled_from(names), min_size=2, max_size=2, unique=True),
        st.sampled_from([1, 3, 50]),
        st.sampled_from([4, 1000]),
    )
    def check(ends, k, max_degree):
        found, expected = graph.paths(*ends, k=k, max_length=4, max_degree=max_degree), best_paths(*ends, k, max_degree)
        assert [path.cost for path in found] == pytest.approx([cost for cost, _ in expected])
        assert k < 50 or sorted(path.concepts for path in found) == sorted(path for _, path in expected)
        for path in found:
            assert [{edge.start, edge.end} for edge in path.edges] == list(map(set, itertools.pairwise(path.concepts)))

    check()


def test_paths_that_are_long_absent_or_from_an_inflected_word(graph):
    assert len(graph.paths("link0", "link6")[0].edges) == 6
    assert not graph.paths("link0", "link7")
    assert not graph.paths("dog", "odd")
    assert str(graph.paths("dogs", "park")[0]) == "/c/en/dogs -FormOf-> /c/en/dog -AtLocation-> /c/en/park"
    assert [path["concepts"][1:-1] for path in kg_json("path", "dog", "cat")["paths"]] == [
        [],
        ["/c/en/pet"],
        ["/c/en/tail"],
    ]
    assert graph.paths("poodle", "cat")[0].concepts == [
        "/c/en/poodle",
        "/c/en/dog",
        "/c/en/pet",
        "/c/en/cat",
    ]  # not by Antonym


def test_ancestors_common_neighbours_and_search(graph):
    found = kg_json("ancestors", "poodle")
    assert [(row["concept"][6:], row["depth"], row["edge"]["weight"]) for row in found["ancestors"]] == [
        ("dog", 1, 2),
        ("pet", 2, 6),
        ("animal", 3, 1),
    ]
    assert (
        found["complete"],
        graph.ancestors("poodle", limit=2).complete,
        len(graph.ancestors("poodle", min_weight=2)),
    ) == (True, False, 2)
    shared = kg_json("common", "dog", "cat")
    assert [(row["concept"], row["weight"]) for row in shared["neighbours"]] == [("/c/en/pet", 4), ("/c/en/tail", 1)]
    assert [row["name"] for row in kg_json("search", "Ho")["concepts"]] == ["house", "hot", "hot dog"]
    assert graph.search("hot")[0]["name"] == "hot"


def test_nearest_terms_exact_indexed_and_from_numberbatch(graph, tmp_path):
    table = graph.embeddings.open(graph.default_embedding()).entities
    cosines = table.values @ table.values[table.index["/c/en/dog"]] / 16
    expected = sorted(zip((-cosines).tolist(), table.keys, strict=True))[1:6]
    exact = kg_json("related", "a dog", "--limit", 5)
    kg_command("embed", "index")
    indexed = kg_json("related", "a dog", "--limit", 5)
    assert (exact["exact"], indexed["exact"]) == (True, False)
    assert [(-row["score"], row["concept"]) for row in exact["related"]] == expected
    assert indexed["related"] == exact["related"]

    (tmp_path / "nb.txt").write_text("3 2\ntea 1 0\nkettle 3 4\n/c/fr/thé 1 0.01\n", encoding="utf-8")
    loaders.FeatureStore().import_files(tmp_path / "nb.txt", "nb")
    assert [row["concept"] for row in graph.related("Tea", vectors="nb")] == ["/c/fr/thé", "/c/en/kettle"]
    assert graph.related("tea", vectors="nb", language="en").rows == [
        {"concept": "/c/en/kettle", "score": pytest.approx(0.6)}
    ]
    with pytest.raises(NotFound, match="no vector"):
        graph.related("tea kettle", vectors="nb")


def test_results_convert(graph):
    result = graph.edges("cat")
    assert list(result.to_pandas()["weight"]) == [edge.weight for edge in result]
    assert result.to_networkx()["/c/en/cat"]["/c/en/pet"][0]["relation"] == "/r/IsA"
    assert graph.paths("dog", "cat").to_networkx().number_of_edges() == 5
    assert (
        graph.cypher("MATCH p = (:Concept {name: 'poodle'})-->()-[:HasA]->() RETURN p").to_networkx().number_of_edges()
        == 2
    )
    assert kg_command("edges", "cat").splitlines()[1].split() == ["/c/en/cat", "/r/IsA", "/c/en/pet", "4"]
    assert kg_command("edges", "cat", "--csv") == result.to_csv()
    data = loaders.to_pyg(result, graph.pin().vectors())
    assert [
        (data.uris[a], data.relations[r], data.uris[b])
        for a, b, r in zip(*data.edge_index, data.edge_type, strict=True)
    ] == [(e.start, e.relation, e.end) for e in result]
    assert data.validate()
    assert data.has_vector.all()
    with pytest.raises(InputError, match="no edges"):
        graph.search("d").to_networkx()


def test_py2neo(graph):
    theirs = graph.to_py2neo()
    cat = theirs.nodes.match("Concept", uri="/c/en/cat").first()
    assert [link.end_node["name"] for link in theirs.match((cat, None), "IsA")] == ["pet"]
    subgraph = graph.edges("cat").to_py2neo()
    assert isinstance(subgraph, py2neo.Subgraph)
    assert {type(link).__name__ for link in subgraph.relationships} == {
        "IsA",
        "HasA",
        "AtLocation",
        "Antonym",
        "FormOf",
    }
    theirs.service.connector.close()


def test_cypher_parameters_time_limit_and_streaming(graph):
    rows = kg_json(
        "cypher",
        "RETURN $n + 1 AS n, $t AS t, $z AS z, date('2020-02-03') AS d",
        "--param",
        "n=1",
        "--param",
        "t=x' OR 1=1",
        "--param",
        "z=007",
    )
    assert rows == [{"n": 2, "t": "x' OR 1=1", "z": "007", "d": "2020-02-03"}]
    assert kg_json("cypher", "UNWIND range(1, 2500) AS n RETURN n") == [{"n": n} for n in range(1, 2501)]
    assert kg_json("cypher", "UNWIND [] AS n RETURN n") == []
    endless = "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b RETURN "
    stream = graph.stream(endless + "a + b AS n")
    assert next(stream) == {"n": 2}
    stream.close()
    with pytest.raises(QueryTimeout):
        graph.cypher(endless + "sum(a + b)", timeout=0.2)


def test_many_terms_from_a_file(graph, tmp_path):
    (tmp_path / "terms.txt").write_text("\ufeffDog\r\n\r\nunheard\r\n", encoding="utf-8")
    found = kg_json("edges", "--terms", tmp_path / "terms.txt")
    assert (found["Dog"]["total"], found["unheard"]) == (10, None)
