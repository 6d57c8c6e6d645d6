"""Generated scenes and dialogs about them, written in the formats that users bring.

A scene is two things from one place. Its regions show colour and position but not what a thing is, so for things
that training never named, only the graph can say where they are found.
"""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from kg.common.files import write_json
from training.demo.world import THINGS, UNSEEN, facts

COLOURS = "red", "green", "blue", "yellow", "black", "white"
QUESTIONS = "what colour is the left one", "what colour is the right one", "where are they usually found"
ANSWERS = (*COLOURS, *(f"in the {place}" for place in THINGS))
_BOXES = np.array([[10, 30, 45, 70], [55, 30, 90, 70]], np.float32)


def write_demo_data(folder: Path, train: int = 1600, val: int = 200) -> None:
    """`facts.csv`, `regions.tsv`, `train.json` and `val.json`."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "facts.csv").write_text("".join(f"{','.join(fact)}\n" for fact in facts()))
    regions: list[str] = []
    for split, count, named in (("train", train, slice(-UNSEEN)), ("val", val, slice(-UNSEEN, None))):
        dialogs = [_scene(rng, named, regions) for _ in range(count)]
        data = {"questions": QUESTIONS, "answers": ANSWERS, "dialogs": dialogs}
        write_json(folder / f"{split}.json", {"version": "1.0", "split": split, "origin": "generated", "data": data})
    (folder / "regions.tsv").write_text("".join(regions))


def _scene(rng: np.random.Generator, named: slice, regions: list[str]) -> dict[str, Any]:
    """A dialog. Its image's row is added to `regions`."""
    image_id, place, colours = len(regions) + 1, int(rng.integers(len(THINGS))), rng.integers(len(COLOURS), size=2)
    left, right = rng.choice(list(THINGS.values())[place][named], 2, replace=False)
    features = np.hstack([np.eye(len(COLOURS))[colours], np.eye(2)]) + rng.normal(0, 0.05, (2, len(COLOURS) + 2))
    encoded = "\t".join(base64.b64encode(x.astype("<f4").tobytes()).decode() for x in (_BOXES, features))
    regions.append(f"{image_id}\t100\t100\t2\t{encoded}\n")
    rounds = []
    for question, answer in enumerate([*colours.tolist(), len(COLOURS) + place]):
        options = rng.permutation(len(ANSWERS)).tolist()
        rounds.append(
            {"question": question, "answer": answer, "answer_options": options, "gt_index": options.index(answer)}
        )
    return {"image_id": image_id, "caption": f"the {left} is next to the {right}", "dialog": rounds}
