import itertools
import json
import multiprocessing
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kg
from kg.errors import GraphChanged, InputError, KgError
from kg.subgraphs import fetch, live, service
from tests.kg import brute_force
from tests.support import give_embedding, kg_command, kg_json, write_dump, write_visdial

WORDS = [f"zq{letter}" for letter in "abcdefghijklmé日"]
DIALOG = kg.Dialog("a dog in a park", ["any cats?", "a bone?"], ["one in the house", "yes"])


def random_facts(seed):
    rng = random.Random(seed)
    chain = [(a, "FormOf", b) for a, b in itertools.pairwise(WORDS)]
    return chain + [
        (rng.choice(WORDS), rng.choice(list(brute_force.MERGES)), rng.choice(WORDS)) for _ in range(30 + 40 * seed)
    ]


def check_against_brute_force(graph, facts, embedding, examples):
    edges = brute_force.merged_edges(facts)
    utterance = st.lists(st.sampled_from([*WORDS, "the", "unheard"]), max_size=3).map(" ".join)
    dialogs = st.integers(1, 11).flatmap(lambda rounds: st.lists(utterance, min_size=2 * rounds, max_size=2 * rounds))

    @settings(max_examples=examples)
    @given(
        texts=st.lists(dialogs, min_size=1, max_size=3),
        max_nodes=st.sampled_from([2, 4, 45]),
        max_edges=st.sampled_from([1, 3, 45]),
        threshold=st.sampled_from([0.0, 0.3, 0.5, 0.75, 1.0]),
        score=st.sampled_from(["cosine", "translation"]),
        relations=st.sampled_from([None, ["relatedto"], ["isa", "partof", "causes"], ["usedfor"]]),
    )
    def check(texts, max_nodes, max_edges, threshold, score, relations):
        pinned = graph.pin(
            max_nodes=max_nodes, max_edges=max_edges, threshold=threshold, score=score, relations=relations
        )
        scored, names = brute_force.scores(edges, embedding, score), pinned.pin.edge_types()
        dialogs = [kg.Dialog(text[0], text[1::2], text[2::2]) for text in texts]
        for text, dialog, rounds in zip(texts, dialogs, pinned.rounds(dialogs), strict=True):
            arrays = {reverse: pinned.arrays([dialog], reverse=reverse) for reverse in (False, True)}
            assert len(rounds) == len(dialog.questions)
            for t, found in enumerate(rounds):
                mentions = [f"/c/en/{word}" for word in " ".join(text[: 2 * t + 2]).split() if word in WORDS]
                seeds, kept = brute_force.subgraph(scored, mentions, max_nodes, max_edges, threshold, relations)
                assert found.seeds == seeds
                assert sorted((e.start, e.relation, e.end, e.score) for e in found.edges) == sorted(
                    {(*e, scored[e]) for e, _ in kept}
                )
                for reverse, each in arrays.items():
                    into = {(edge, end) for edge, _ in kept for end in edge[::2]} if reverse else kept
                    expected = [(node, "self", node) for node in {*seeds, *(node for _, node in into)}]
                    for (start, name, end), node in into:
                        inverse = node == start and name not in brute_force.SYMMETRIC
                        expected.append((start if node == end else end, f"inv_{name}" if inverse else name, node))
                    uris, part = pinned.uris(each.concept), slice(*each.edge_ptr[t : t + 2])
                    messages = zip(
                        each.edge_index[0, part], each.edge_type[part], each.edge_index[1, part], strict=True
                    )
                    assert sorted((uris[a], names[kind], uris[b]) for a, kind, b in messages) == sorted(expected)

                # A round equals, array for array, the dialog cut off at its question and asked for alone.
                alone = pinned.arrays([kg.Dialog(text[0], text[1 : 2 * t + 2 : 2], text[2 : 2 * t + 1 : 2])])
                for name, array in last_round(alone, t).items():
                    np.testing.assert_array_equal(array, last_round(arrays[False], t)[name])

    check()


def test_many_dialogs_in_several_threads_and_queries_equal_each_alone(graph, tmp_path, monkeypatch):
    graph.load(write_dump(tmp_path / "dump.csv", random_facts(2)))
    give_embedding(graph)
    rng, pinned = random.Random(0), graph.pin(max_edges=3)
    dialogs = [kg.Dialog(" ".join(rng.sample(WORDS, 3)), rng.sample(WORDS, 2), rng.sample(WORDS, 1)) for _ in range(40)]
    alone = [pinned.arrays([dialog]) for dialog in dialogs]
    monkeypatch.setattr(service, "BUILD_AT_ONCE", 4)
    monkeypatch.setattr(service, "_BUILD_FIRST", 2)
    monkeypatch.setattr(fetch, "MAX_EXPANDED", 40)
    monkeypatch.setattr(fetch, "_FEW_SEEDS", 0)
    for fill in (lambda: pinned.warm(dialogs * 2), lambda: [pinned.arrays([each], dialogs) for each in dialogs[::-4]]):
        pinned.cache.clear()
        fill()
        assert len(pinned.missing(dialogs)) < 20
        np.testing.assert_equal([pinned.arrays([dialog]) for dialog in dialogs], alone)


def last_round(arrays, t):
    nodes, edges = slice(*arrays.node_ptr[t : t + 2]), slice(*arrays.edge_ptr[t : t + 2])
    return {
        "concept": arrays.concept[nodes],
        "is_seed": arrays.is_seed[nodes],
        "edge_index": arrays.edge_index[:, edges] - nodes.start,
        "edge_type": arrays.edge_type[edges],
        "edge_score": arrays.edge_score[edges],
    }


@pytest.mark.parametrize("seed", range(3))
def test_subgraphs_equal_the_definition_on_random_graphs(graph, tmp_path, seed):
    facts = random_facts(seed)
    graph.load(write_dump(tmp_path / "dump.csv", facts))
    check_against_brute_force(graph, facts, give_embedding(graph, seed), 25)


def test_subgraphs_equal_the_definition_after_another_client_writes(graph, tmp_path):
    facts = [*random_facts(1), ("zq_gone", "IsA", WORDS[0])]
    graph.load(write_dump(tmp_path / "dump.csv", facts))
    embedding = give_embedding(graph)
    graph.pin(score="translation")
    graph.db.write("MATCH (c:Concept {uri: '/c/en/zq_gone'}) DETACH DELETE c")
    graph.db.write("MATCH ()-[r:RelatedTo|PartOf]->() DELETE r")
    graph.db.write("MATCH (a:Concept {uri: '/c/en/zqc'}), (b:Concept) WHERE b <> a CREATE (a)-[:HasA]->(b)")
    facts = [fact for fact in facts[:-1] if fact[1] not in ("RelatedTo", "PartOf")] + [
        ("zqc", "HasA", word) for word in WORDS
    ]
    check_against_brute_force(graph, facts, embedding, 15)
    assert sorted(row["id"] for row in graph.cypher("MATCH (c:Concept) RETURN c.id AS id")) == list(range(len(WORDS)))


@pytest.fixture
def loaded(graph, tmp_path):
    graph.load(write_dump(tmp_path / "dump.csv"))
    give_embedding(graph)
    return graph


def triples(each):
    return {(edge.start[6:], edge.relation, edge.end[6:]) for edge in each.edges}


def test_grounding(loaded):
    for text, concepts in {
        "Two HOT DOGS": ["hot_dog"],
        "it is hot, dogs bark": ["hot", "dog", "bark"],
        "cats and the cat's glasses": ["cat", "glasses"],
        "yes no, a person": ["person"],
        "riding a horse with cups of tea": ["ride_horse", "cup_of_tea"],
        "an ice-cream": ["ice_cream"],
        "nan null 007": ["nan", "null", "007"],
        "": [],
    }.items():
        assert loaded.ground(text).concepts == [f"/c/en/{name}" for name in concepts], text
    assert kg_json("ground", "Ünï two Hot Dogs")["spans"] == [
        {"concept": "/c/en/hot_dog", "text": "Hot Dogs", "start": 8, "end": 16}
    ]
    assert "did you mean en" in kg_command("ground", "a dog", "--language", "eng", fails=True)
    with pytest.raises(InputError, match="limit is 20,000"):
        loaded.ground("dog " * 10_000)


def test_a_round_never_depends_on_its_answer_or_later_text(loaded):
    other = kg.Dialog(DIALOG.caption, ["any cats?", "a poodle?", "food?"], ["a pet with a tail", "ice cream"])
    assert loaded.subgraph(other)[0] == loaded.subgraph(DIALOG)[0]
    assert loaded.subgraph(other)[1] != loaded.subgraph(DIALOG)[1]
    assert loaded.subgraph(kg.Dialog("hot", ["dog"]))[0].seeds == ["/c/en/hot", "/c/en/dog"]  # Each utterance is alone.


def test_no_stale_subgraph_is_served_after_a_write(loaded):
    pinned = loaded.pin(threshold=0)
    before = next(pinned.rounds([DIALOG]))
    kg_command(
        "cypher",
        "--write",
        "MATCH (c:Concept) WHERE c.name IN ['dog', 'park'] "
        "MERGE (n:Concept {uri: '/c/en/leash'}) CREATE (n)-[:Needs]->(c)",
    )
    after = loaded.subgraph(DIALOG, threshold=0)
    assert triples(after[0]) == triples(before[0]) | {("leash", "needs", "dog"), ("leash", "needs", "park")}
    table = pinned.vectors()
    dog, park = table.values[table.positions(["/c/en/dog", "/c/en/park"])]
    cosine = (dog + park) @ dog / np.linalg.norm(dog + park) / np.linalg.norm(dog)
    assert next(e.score for e in after[0].edges if e.relation == "needs") == pytest.approx((1 + cosine) / 2)

    assert next(pinned.rounds([DIALOG])) == before
    with pytest.raises(GraphChanged, match="facts changed"):
        pinned.arrays([kg.Dialog("a poodle", ["a pet?"])])


def test_nothing_is_cached_from_before_another_writer_finished_the_scores(loaded, tmp_path, monkeypatch):
    other = give_embedding(loaded, 1, dim=16, use=False).info.id
    pinned = loaded.pin(embedding=other)
    expected = list(pinned.rounds([DIALOG]))
    pinned.cache.clear()
    loaded.load(tmp_path / "dump.csv")  # This drops the scores of any embedding but the default.

    def overtaken(*arguments):
        found = fetch.fetch(*arguments)
        loaded.pin(embedding=other)
        return found

    monkeypatch.setattr(live, "fetch", overtaken)
    assert list(pinned.rounds([DIALOG])) == expected


def test_a_write_that_leaves_the_facts_keeps_the_revision(loaded):
    revision = loaded.info()["revision"]
    loaded.db.write("CREATE (:Note {text: 'mine'})")
    loaded.db.write("MATCH (a)-[r:Desires]->(b) DELETE r CREATE (a)-[:Desires]->(b)")
    assert loaded.info()["revision"] == revision
    assert ("dog", "desires", "bone") in triples(loaded.subgraph(DIALOG)[1])


def test_the_key_covers_the_embedding_the_grounder_and_every_option(loaded, monkeypatch):
    other = give_embedding(loaded, 1, use=False).info.id
    changes = [
        {},
        {"max_nodes": 3},
        {"max_edges": 3},
        {"threshold": 0.1},
        {"score": "translation"},
        {"relations": "common"},
        {"embedding": other},
    ]
    keys = [loaded.pin(**change).key(DIALOG) for change in changes]
    monkeypatch.setattr("kg.subgraphs.live.grounder_id", lambda: "another")
    assert len({*keys, loaded.pin().key(DIALOG)}) == len(changes) + 1


def test_bad_options_are_named(loaded):
    for options, message in [
        ({"relations": "isaa"}, "did you mean isa"),
        ({"max_node": 1}, "max_nodes"),
        ({"threshold": 7}, "threshold"),
    ]:
        with pytest.raises(InputError, match=message):
            loaded.pin(**options)


def test_the_commands(loaded, tmp_path):
    lines = kg_command(
        "subgraph",
        "--caption",
        DIALOG.caption,
        "--turn",
        "any cats?",
        "one in the house",
        "--question",
        "a bone?",
        "--json",
    )
    assert [json.loads(line)["seeds"] for line in lines.splitlines()] == [
        each.seeds for each in loaded.subgraph(DIALOG)
    ]
    assert kg_json("cache", "clear")["rounds"] == 0
    file = write_visdial(tmp_path)[0]
    first, second = kg_json("cache", "warm", file), kg_json("cache", "warm", file)
    assert first["rounds"] == first["built"] == second["rounds"] == kg_json("cache", "stats")["rounds"]
    assert second["built"] == 0
    rows = [json.loads(line) for line in kg_command("subgraph", file, "--json").splitlines()]
    assert len(rows) == first["rounds"]
    assert (rows[0]["image_id"], rows[0]["round"]) == (1, 1)

    assert kg_json("cache", "export", tmp_path / "bundle")["rounds"] == first["rounds"]
    kg_command("cache", "clear")
    kg_command("cache", "import", tmp_path / "bundle")
    assert kg_json("cache", "warm", file)["built"] == 0
    bundle, dialogs = kg.open_bundle(tmp_path / "bundle"), kg.read_dialogs(file)
    assert list(bundle.rounds(dialogs)) == list(loaded.pin().rounds(dialogs))
    with pytest.raises(InputError, match="has no subgraphs for the dialog"):
        bundle.arrays([DIALOG])


def test_a_damaged_entry_is_rebuilt_and_a_damaged_file_can_be_cleared(loaded):
    expected, cache = loaded.subgraph(DIALOG), loaded.pin().cache
    with sqlite3.connect(cache.path) as db:
        db.execute("UPDATE dialogs SET data = substr(data, 1, 100)")
        db.execute("DELETE FROM concepts")
    db.close()
    assert len(list(loaded.pin().missing([DIALOG]))) == 1
    assert loaded.subgraph(DIALOG) == expected
    cache.path.write_bytes(b"not a database" * 100)
    with pytest.raises(KgError, match="kg cache clear"):
        loaded.subgraph(DIALOG)
    cache.clear()
    assert loaded.subgraph(DIALOG) == expected


def _read_in_turn(pinned, dialogs, results):
    results.put([next(pinned.rounds([dialog])) for dialog in dialogs])


def test_processes_share_one_cache(loaded, tmp_path):
    pinned, dialogs = loaded.pin(), kg.read_dialogs(write_visdial(tmp_path, 20)[0])
    expected = list(pinned.rounds(dialogs))
    pinned.cache.clear()
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    workers = [context.Process(target=_read_in_turn, args=(pinned, dialogs, results)) for _ in range(4)]
    for worker in workers:
        worker.start()
    assert [results.get(timeout=120) for _ in workers] == [expected] * 4
    for worker in workers:
        worker.join()


def test_another_machine_takes_the_embedding_from_the_server(loaded, tmp_path):
    elsewhere = kg.connect(tmp_path / "elsewhere")
    assert elsewhere.subgraph(DIALOG, score="translation") == loaded.subgraph(DIALOG, score="translation")
    assert elsewhere.pin().vectors().info.id == loaded.pin().vectors().info.id


def test_an_embedding_of_another_graph_is_refused(loaded, tmp_path):
    old = loaded.info()["embedding"]
    loaded.load(tmp_path / "dump.csv")
    assert loaded.info()["embedding"] == old  # The same facts again keep it.
    assert loaded.subgraph(DIALOG)[0].edges
    loaded.load(write_dump(tmp_path / "other.csv", [("dog", "IsA", "pet")]))
    with pytest.raises(InputError, match="not on this graph"):
        loaded.use_embedding(old)
    with pytest.raises(InputError, match="kg embed train"):
        loaded.subgraph(DIALOG)


def test_a_machine_without_some_scores_vectors_can_still_repair(loaded, tmp_path):
    other = give_embedding(loaded, 1, use=False).info.id
    loaded.pin(embedding=other)
    loaded.db.write("MATCH (a {name: 'dog'}), (b {name: 'park'}) CREATE (a)-[:Desires]->(b)")
    assert kg.connect(tmp_path / "elsewhere").info()["edges"] == 28
    edge = next(edge for edge in loaded.subgraph(DIALOG, embedding=other)[0].edges if edge.relation == "desires")
    scores = brute_force.scores([(edge.start, "desires", edge.end)], loaded.embeddings.open(other), "cosine")
    assert [edge.score] == list(scores.values())


def test_readers_do_not_wait_for_a_writer_that_leaves_the_facts(loaded):
    expected = loaded.subgraph(DIALOG)
    with ThreadPoolExecutor(1) as pool, loaded.write_lock():
        loaded.db.write("CREATE (:KgStaged)")
        assert pool.submit(loaded.subgraph, DIALOG).result(timeout=30) == expected


def test_a_reload_leaves_no_empty_vector_index_behind(loaded, tmp_path):
    loaded.index_embedding()
    loaded.load(tmp_path / "dump.csv")
    found = loaded.related("dog")
    assert (found.exact, len(found)) == (True, 20)
