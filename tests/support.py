"""Model-written sample data, and small helpers."""

import base64
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np
from PIL import Image

from kg.cli.main import main
from kg.embeddings.files import EmbeddingInfo

# start, relation, end, weight
FACTS = [
    ("dog/n", "IsA", "pet/n/wn/animal", 6.0),
    ("dog", "IsA", "pet", 2.0),
    ("dog", "CapableOf", "bark", 5.0),
    ("dog", "AtLocation", "park", 3.0),
    ("dog", "HasA", "tail", 1.0),
    ("dog", "Desires", "bone", 1.0),
    ("dog", "Antonym", "cat", 1.0),
    ("dogs", "FormOf", "dog", 1.0),
    ("cat", "IsA", "pet", 4.0),
    ("cat", "HasA", "tail", 2.0),
    ("cat", "AtLocation", "house", 1.0),
    ("cats", "FormOf", "cat", 1.0),
    ("poodle", "IsA", "dog", 2.0),
    ("pet", "IsA", "animal", 1.0),
    ("pet", "AtLocation", "house", 1.0),
    ("hot_dog", "IsA", "food", 1.0),
    ("bone", "IsA", "food", 1.0),
    ("ice_cream", "IsA", "food", 1.0),
    ("hot", "RelatedTo", "sun", 1.0),
    ("glass", "UsedFor", "drink", 1.0),
    ("glasses", "UsedFor", "read", 1.0),
    ("person", "AtLocation", "park", 1.0),
    ("yes", "Antonym", "no", 1.0),
    ("cup_of_tea", "IsA", "drink", 1.0),
    ("ride_horse", "Causes", "fun", 1.0),
    ("nan", "RelatedTo", "null", 1.0),
    ("007", "IsA", "person", 1.0),
    ("/c/fr/chien", "Synonym", "dog", 1.0),
]
QUESTIONS = "Is there a dog?", "What does the poodle have?"


def dump_line(start, relation, end, weight=1.0, **details):
    start, end = (each if each.startswith(("/", "http")) else f"/c/en/{each}" for each in (start, end))
    sources = [{"contributor": "/s/sample/heavy" if weight > 1 else "/s/sample/light"}]
    dataset = "/d/sample/isa" if relation == "IsA" else "/d/sample/other"
    details = {"dataset": dataset, "license": "cc:by/4.0", "sources": sources, "weight": weight} | details
    return f"/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t{json.dumps(details)}\n"


def write_dump(path, facts=FACTS):
    path.write_text("".join(dump_line(*fact) for fact in facts), encoding="utf-8")
    return path


def give_embedding(graph, seed=0, dim=4, use=True):
    """Random vectors of few distinct values, so that many scores tie."""
    state, rng = graph.state(), np.random.default_rng(seed)
    uris = [
        row["uri"] for row in graph.cypher("MATCH (c:Concept) WHERE c.id IS NOT NULL RETURN c.uri AS uri ORDER BY uri")
    ]
    tables = [
        (keys, rng.choice([-1, 1], (len(keys), dim)).astype(np.float32)) for keys in (uris, state.facts.relations)
    ]
    info = EmbeddingInfo(model="TransE", fingerprint=state.fingerprint, data={"view": "merged"}, settings={})
    embedding = graph.embeddings.save(info, *tables)
    if use:
        graph.use_embedding(embedding.info.id)
    return embedding


def region_line(image_id, boxes, features, size=(200, 100)):
    arrays = [base64.b64encode(np.asarray(each, "<f4").tobytes()).decode() for each in (boxes, features)]
    return "\t".join(map(str, [image_id, *size, len(boxes), *arrays])) + "\n"


def write_visdial(folder, count=12, seed=0, name="dialogs"):
    """Dialogs of one to four rounds about the concepts in FACTS, and regions for their images."""
    rng = np.random.default_rng(seed)
    nouns = ["dog", "cats", "hot dog", "park", "house", "bone", "poodle", "person"]
    questions = [f"is there a {noun}" for noun in nouns] + ["what is it"]
    answers = ["yes", "no", *(f"only a {noun}" for noun in nouns)]
    dialogs, lines = [], []
    for image in range(1, count + 1):
        rounds = []
        for _ in range(rng.integers(1, 5)):
            options, truth = rng.permutation(len(answers))[:6].tolist(), int(rng.integers(6))
            rounds.append(
                {
                    "question": int(rng.integers(9)),
                    "answer": options[truth],
                    "answer_options": options,
                    "gt_index": truth,
                }
            )
        dialogs.append(
            {"image_id": image, "caption": " and ".join(rng.choice(nouns, rng.integers(3))), "dialog": rounds}
        )
        corners = rng.uniform(0, 50, (rng.integers(1, 5), 2))
        lines.append(region_line(image, np.hstack([corners, corners + 30]), rng.normal(size=(len(corners), 6))))
    (folder / f"{name}.json").write_text(
        json.dumps({"data": {"questions": questions, "answers": answers, "dialogs": dialogs}})
    )
    (folder / f"{name}.tsv").write_text("".join(reversed(lines)))
    return folder / f"{name}.json", folder / f"{name}.tsv"


def kg_command(*arguments, fails=False):
    """Run `kg` in this process. Returns stdout, or with `fails` stderr."""
    out, err = io.StringIO(), io.StringIO()
    with mock.patch.object(sys, "argv", ["kg", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            assert bool(stop.code) == fails, err.getvalue()
    return (err if fails else out).getvalue()


def kg_json(*arguments):
    return json.loads(kg_command(*arguments, "--json"))


def write_questions(folder, count=12, name="vqa"):
    """Two questions for each image of `write_visdial`, in VQA's two files."""
    asked = [(10 * image + n, image, text) for image in range(1, count + 1) for n, text in enumerate(QUESTIONS)]
    questions = [{"question_id": number, "image_id": image, "question": text} for number, image, text in asked]
    annotations = [
        {
            "question_id": number,
            "image_id": image,
            "answer_type": "other" if number % 2 else "yes/no",
            "answers": [{"answer": each} for each in (["bone"] * 8 + ["a cat"] * 2 if number % 2 else ["yes"] * 10)],
        }
        for number, image, _ in reversed(asked)
    ]
    for kind, content in (("questions", questions), ("annotations", annotations)):
        (folder / f"{name}_{kind}.json").write_text(json.dumps({kind: content}))
    return [folder / f"{name}_{kind}.json" for kind in ("questions", "annotations")]


def write_photographs(folder, count=12):
    """Coloured squares on grey, named as COCO's are."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for image in range(1, count + 1):
        pixels, (top, left) = np.full((48, 48 + 16 * (image % 2), 3), 200, np.uint8), rng.integers(0, 28, 2)
        pixels[top : top + 20, left : left + 20] = rng.integers(0, 256, 3)
        Image.fromarray(pixels).save(folder / f"COCO_val2014_{image:012}.png")
    return folder
