"""Finding a Java that can run Neo4j."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from kg.errors import ServerError

OLDEST = 17
_INSTALL = {"darwin": "brew install --cask temurin@21", "win32": "winget install EclipseAdoptium.Temurin.21.JRE"}
_ON_LINUX = "sudo apt install default-jre-headless  (without root: conda install -c conda-forge openjdk=21)"


def find_java() -> str:
    """The `java` of `JAVA_HOME` if that is set, else the one on the PATH."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if java and _version(java) >= OLDEST:
        return java
    found = f"{java} is Java {_version(java) or 'of no known version'}" if java else "none was found"
    raise ServerError(
        f"Neo4j needs Java {OLDEST} or later, and {found}{f' (JAVA_HOME is {home})' if home else ''}. Install it with\n"
        f"  {_INSTALL.get(sys.platform, _ON_LINUX)}\n"
        f"{'and unset JAVA_HOME, ' if home else ''}or set NEO4J_URI to use a server elsewhere."
    )


@functools.cache
def _version(java: str) -> int:
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    return int(match[1]) if (match := re.search(r'version "(?:1\.)?(\d+)', said)) else 0
