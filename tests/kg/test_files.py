import subprocess
import sys

import numpy as np
import pytest

from kg.common.catalog import Catalog
from kg.common.tables import write_vectors

KILLED = """
import os, pathlib, sys
import numpy as np
from kg.common.tables import write_vectors

rename, left = pathlib.Path.rename, int(sys.argv[2])
def dying(*names):
    global left
    left -= 1
    return rename(*names) if left >= 0 else os._exit(9)
pathlib.Path.rename = dying
write_vectors(pathlib.Path(sys.argv[1]), ["new"], np.ones((1, 2)), "")
"""


@pytest.mark.parametrize(("renames", "key"), [(0, "old"), (1, "old"), (2, "new")])
def test_a_kill_at_any_step_of_a_replacement_leaves_one_whole_table_and_in_the_end_no_draft(tmp_path, renames, key):
    catalog = Catalog(tmp_path)
    write_vectors(catalog.folder / "t", ["old"], np.zeros((1, 2)), "")
    assert subprocess.run([sys.executable, "-c", KILLED, catalog.folder / "t", str(renames)]).returncode == 9
    assert catalog.open("t").keys == [key]
    write_vectors(catalog.folder / "t", ["last"], np.zeros((1, 2)), "")
    assert [each.name for each in catalog.folder.iterdir() if each.is_dir()] == ["t"]
