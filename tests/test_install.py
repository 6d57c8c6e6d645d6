"""The wheel, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.support import write_dump

ROOT = Path(__file__).parents[1]
QUERY = """
import sys
from pathlib import Path

import kg.__main__
assert Path(kg.__file__).parents[1].name == "installed"
try:
    kg.__main__.run()
finally:
    print("heavy:", {"torch", "pykeen", "lightning", "transformers"} & sys.modules.keys(), file=sys.stderr)
"""


def test_it_holds_every_file_and_answers_without_torch_in_a_home_with_a_space_and_an_accent(tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))) as wheel:
        wheel.extractall(tmp_path / "installed")
        packed = set(wheel.namelist())
    own = (each for name in ("kg", "loaders", "encoders", "training") for each in (ROOT / name).rglob("*.*"))
    assert {each.relative_to(ROOT).as_posix() for each in own if "__pycache__" not in each.parts} <= packed

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed"), "KG_HOME": str(tmp_path / "mes données")}
        environment["PYTHONIOENCODING"] = "ascii"
        line = sys.executable, "-c", QUERY, *words
        done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert done.stderr.endswith("heavy: set()\n")
        return done.stdout

    try:
        assert "predict" in run("--help")
        assert "--knowledge" in run("train", "vqa", "--help")
        run("load", write_dump(tmp_path / "dump.csv"))
        assert "bark" in run("edges", "dog")
        assert "hot_dog" in run("ground", "two hot dogs")
        assert "é" in run("cypher", "RETURN 'é'", "--json")
    finally:
        run("server", "stop")
