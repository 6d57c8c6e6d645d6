"""`kg serve` as a real process, through HTTP, a published client and a browser."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import conceptnet_client
import msgspec
import pytest
import requests
from playwright.sync_api import expect

import kg
from tests.support import FACTS, dump_line, give_embedding, kg_command

MARKUP = "<img_src=x_onerror=alert(1)>"
LINES = [
    dump_line(*fact)
    for fact in [*FACTS, (MARKUP, "RelatedTo", "odd"), ("c#?%", "RelatedTo", "odd"), ("c#?%", "IsA", "1,000")]
]


@pytest.fixture(scope="module")
def site(module_graph, tmp_path_factory):
    dump = tmp_path_factory.mktemp("web") / "dump.csv"
    dump.write_text("".join(LINES))
    module_graph.load(dump, "all")
    give_embedding(module_graph, dim=32)
    with subprocess.Popen(
        [sys.executable, "-m", "kg", "serve", "--port", "0", "--json"], stdout=subprocess.PIPE
    ) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def get(site, path, status=200):
    response = requests.get(site + path, timeout=60)
    assert response.status_code == status, response.text
    return response.json()


def all_pages(site, path):
    while path:
        page = get(site, path)
        yield from page["edges"]
        path = page.get("view", {}).get("nextPage")


def under(uri, prefix):
    return f"{uri}/".startswith(f"{prefix}/")


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("/query?", lambda rel, start, end: True),
        ("/c/en/dog?", lambda rel, start, end: under(start, "/c/en/dog") or under(end, "/c/en/dog")),
        ("/c/en/c%23%3F%25?", lambda rel, start, end: "#" in start),
        ("/c/en/pet/n?", lambda rel, start, end: under(end, "/c/en/pet/n")),
        ("/c/fr?", lambda rel, start, end: under(start, "/c/fr")),
        ("/r/IsA?", lambda rel, start, end: rel == "/r/IsA"),
        ("/d/sample/other?", lambda rel, start, end: rel != "/r/IsA"),
        ("/s/sample?", lambda rel, start, end: True),
        (
            "/search?start=/c/en/dog&end=/c/en&rel=/r/IsA&",
            lambda rel, start, end: rel == "/r/IsA" and under(start, "/c/en/dog"),
        ),
        ("/query?node=/c/en/dog&other=/c/fr&", lambda rel, start, end: under(start, "/c/fr")),
        ("/query?node=/c/en&other=/c/en/tail&dataset=/d/sample&", lambda rel, start, end: end == "/c/en/tail"),
        ("/query?node=/c/en/dog&other=/c/en/dog&", lambda rel, start, end: False),
    ],
)
def test_all_pages_joined_are_the_loaded_rows_once_each(site, path, rule):
    edges, rows = list(all_pages(site, f"{path}limit=1")), [line.split("\t") for line in LINES]
    assert sorted(edge["@id"] for edge in edges) == sorted(row[0] for row in rows if rule(*row[1:4]))
    assert [edge["weight"] for edge in edges] == sorted((edge["weight"] for edge in edges), reverse=True)


def test_lookups_that_arrive_together_each_get_their_own_answer(site):
    paths = [f"/c/en/{term}?limit={limit}" for term in ("dog", "cat", "pet/n", "dgo", "food") for limit in (1, 3)] * 8
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda path: get(site, path), paths)) == [get(site, path) for path in paths]


def test_single_edges_groups_and_uris(site):
    assert "view" not in get(site, "/c/en/dog?format=json")
    assert get(site, "/c/en/dog?offset=4&limit=3")["view"]["previousPage"] == "/c/en/dog?offset=1&limit=3"
    for edge in get(site, "/query")["edges"]:
        assert get(site, requests.utils.quote(edge["@id"])).items() >= edge.items()
    features = get(site, "/c/en/dog?grouped=true&limit=1")["features"]
    assert (features[0]["feature"], features[0]["symmetric"]) == ({"rel": "/r/IsA", "start": "/c/en/dog"}, False)
    assert {"rel": "/r/Antonym", "node": "/c/en/dog"} in [each["feature"] for each in features]
    assert get(site, features[0]["view"]["nextPage"])["edges"][0]["weight"] == 2
    assert get(site, "/uri?language=en&text=The Ice-Cream")["@id"] == "/c/en/ice_cream"


def test_related(site):
    related = get(site, "/related/c/en/dog?filter=/c/en&limit=3")["related"]
    assert related[0] == {"@id": "/c/en/dog", "weight": 1.0}
    assert (
        get(site, f"/relatedness?node1=/c/en/dog&node2={requests.utils.quote(related[1]['@id'])}")["value"]
        == pytest.approx(related[1]["weight"], abs=0.0011)  # Each is rounded to three places.
    )
    assert [each["@id"] for each in get(site, "/related/list/en/dog@0.5,cat?limit=1")["related"]] == ["/c/en/cat"]
    assert [each["@id"] for each in get(site, "/related/c/en/dog?filter=/c/fr")["related"]] == ["/c/fr/chien"]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/c/en/dgo", 200, "did you mean /c/en/dog"),
        ("/query?start=/c/en/dgo", 200, "did you mean /c/en/dog"),
        ("/c/xx", 200, "language 'xx'"),
        ("/r/IsAn", 200, "did you mean IsA"),
        ("/query?rel=/r/IsAn", 404, "did you mean IsA"),
        ("/query?strat=/c/en/dog", 400, "'strat'; did you mean start"),
        ("/query?start=dog", 400, "such as /c/en/dog"),
        ("/c/en/dog?limit=many", 400, "limit"),
        ("/related/c/en/dog_house", 404, "no vector"),
        ("/related/list/en/dog@x", 400, "not a number"),
        ("/api/cypher?query=RETURN 1", 404, "/docs"),
    ],
)
def test_errors_name_their_cause(site, path, status, message):
    assert message in get(site, path, status)["error"]["details"]


def test_our_routes_answer_as_python_does(site):
    graph = kg.connect()
    assert get(site, "/api/paths?start=dog&end=cat") == graph.paths("dog", "cat").to_dict()
    assert get(site, "/api/ground?text=two hot dogs") == graph.ground("two hot dogs").to_dict()
    body = {"caption": "a dog", "turns": [["a cat?", "a house"]], "question": "where", "max_edges": 2, "threshold": 0.5}
    rounds = msgspec.to_builtins(
        graph.subgraph(kg.Dialog("a dog", ["a cat?", "where"], ["a house"]), max_edges=2, threshold=0.5)
    )
    assert requests.post(f"{site}/api/subgraph", json=body).json()["rounds"] == rounds
    for explained, plain in zip(requests.post(f"{site}/api/explain", json=body).json()["rounds"], rounds, strict=True):
        assert {edge["end"] for edge in explained["edges"] if edge["fate"] == "kept"} == {
            edge["end"] for edge in plain["edges"]
        }
        assert all(edge["score"] <= 0.5 for edge in explained["edges"] if edge["fate"] == "threshold")
    assert "did you mean max_edges" in requests.post(f"{site}/api/subgraph", json=body | {"max_edge": 1}).text
    assert {"/api/paths", "/api/subgraph", "/c/{uri}"} <= set(get(site, "/openapi.json")["paths"])


def test_other_sites_and_large_bodies_are_refused(site):
    assert site.startswith("http://127.0.0.1:")
    for headers in ({"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}):
        assert requests.post(f"{site}/api/subgraph", json={"question": "a dog"}, headers=headers).status_code == 403
    assert requests.post(f"{site}/api/subgraph", json={"question": "x" * (1 << 20)}).status_code == 413


def test_a_published_client_needs_only_the_address(site, monkeypatch):
    monkeypatch.setattr(conceptnet_client.api, "BASE_URL", site)
    client = conceptnet_client.ConceptNetAPI()
    assert [str(edge) for edge in client.lookup("Ice Cream")] == ["ice cream [IsA] food (weight=1.0)"]
    assert client.lookup("dog")[0].end.sense_label == "n, animal"
    assert len(client.lookup("unheard")) == 0


@pytest.fixture
def page(browser, site):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("request", lambda request: request.url.startswith((site, "file:", "data:")) or problems.append(request.url))
    yield page
    page.close()
    assert not problems


def drawn(page):
    return set(page.evaluate("picture.nodes().map((node) => node.id())"))


def test_explorer_completes_groups_and_expands(page, site):
    page.goto(site)
    page.get_by_label("Term").press_sequentially("poo")
    expect(page.locator("#completions option")).to_have_attribute("value", "poodle")
    page.get_by_label("Term").fill("A Poodle")
    page.keyboard.press("Enter")
    expect(page.locator("#facts h3")).to_have_text(["poodle IsA … 1"])
    assert drawn(page) == {"/c/en/poodle", "/c/en/dog"}
    page.locator("#picture").click(position=page.evaluate("picture.getElementById('/c/en/dog').renderedPosition()"))
    page.wait_for_function("() => picture.getElementById('/c/en/bark').nonempty()")
    page.goto(f"{site}/#view=concept&term=odd")
    page.get_by_role("link", name=MARKUP.replace("_", " ")).click()
    expect(page.locator("#facts h2")).to_contain_text(MARKUP)
    assert page.locator("img:not(#photograph)").count() == 0
    page.goto(f"{site}/#view=concept&term=dgo")
    expect(page.get_by_role("alert")).to_contain_text("did you mean /c/en/dog")


def test_explorer_paths_and_api(page, site):
    page.goto(f"{site}/#view=paths")
    page.get_by_label("From").fill("dog")
    page.get_by_label("To", exact=True).fill("cat")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#paths li")).to_have_count(3)
    assert "/c/en/tail" in drawn(page)
    page.goto(f"{site}/docs")
    expect(page.locator("#api-view")).to_contain_text("POST /api/subgraph")


def test_explorer_steps_through_a_dialog_and_moves_the_threshold(page, site):
    page.goto(f"{site}/#view=dialog")
    page.locator("textarea").fill("😀 two dogs\nQ: in a park?\nA: yes\nQ: any cats?")
    page.get_by_role("button", name="Build subgraphs").click()
    expect(page.locator("mark.seed")).to_have_text(["dogs", "park", "cats"])
    for threshold, kept, cut in (("0", 6, 0), ("1", 2, 4)):
        page.get_by_label("Threshold", exact=True).fill(threshold)
        expect(page.locator("#edges .kept")).to_have_count(kept)
        expect(page.locator("#edges .threshold")).to_have_count(cut)
    page.get_by_label("Previous round").click()
    expect(page.locator("mark.seed")).to_have_text(["dogs", "park"])
    assert drawn(page) == {"/c/en/dog", "/c/en/park"}


def test_a_saved_picture_opens_without_a_server(page, tmp_path):
    kg_command(
        "subgraph",
        "--caption",
        "a bone </script><img>",
        "--question",
        "a dog and a cat?",
        "--max-nodes",
        2,
        "--max-edges",
        1,
        "--threshold",
        0,
        "--html",
        tmp_path / "dialog.html",
    )
    page.goto((tmp_path / "dialog.html").as_uri())
    expect(page.locator("mark.pushed-out")).to_have_text("bone")
    expect(page.locator("#utterances")).to_contain_text("</script><img>")
    expect(page.locator("#edges .max_edges").first).to_be_visible()
    assert {"/c/en/dog", "/c/en/cat"} <= drawn(page)


def test_answers_equal_those_recorded_from_the_public_api(site, public_data, tmp_path):
    """This replaces the module's graph, so it comes last."""
    page, single, related = (
        json.loads((public_data / "conceptnet" / "api" / f"{name}.json").read_text("utf-8"))
        for name in ("cat_first_page", "edge_5.7_example", "related_tea_kettle")
    )
    assert set(get(site, "/related/c/en/dog")) == set(related)
    lines = [dump_line("cat", "IsA", "light_thing", 0.1)]
    for edge in [*page["edges"], single]:
        details = {key: edge[key] for key in ("dataset", "license", "surfaceText")}
        details["sources"] = [{key: value for key, value in each.items() if key[0] != "@"} for each in edge["sources"]]
        details |= {"surfaceStart": edge["start"]["label"], "surfaceEnd": edge["end"]["label"]}
        lines.append(
            dump_line(edge["start"]["@id"], edge["rel"]["@id"][3:], edge["end"]["@id"], edge["weight"], **details)
        )
    (tmp_path / "recorded.gz").write_bytes(gzip.compress("".join(lines).encode()))
    kg.connect().load(tmp_path / "recorded.gz", "all")

    def untyped(value):  # The recorded page is from 5.5, which had no @type.
        if isinstance(value, dict):
            return {key: untyped(each) for key, each in value.items() if key != "@type"}
        return list(map(untyped, value)) if isinstance(value, list) else value

    ours = untyped(get(site, "/c/en/cat"))
    assert (ours["@id"], ours["view"]) == (page["@id"], page["view"])
    assert ours["edges"] == sorted(
        page["edges"], key=lambda edge: [each["@id"] for each in ours["edges"]].index(edge["@id"])
    )
    assert [edge["weight"] for edge in ours["edges"]] == [edge["weight"] for edge in page["edges"]]
    assert {key: value for key, value in get(site, single["@id"]).items() if key != "@context"} == single
