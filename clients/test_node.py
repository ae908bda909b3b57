"""Runs the tests of the Node driver."""

import os
import subprocess
from pathlib import Path

from conftest import PASSWORD


def test_the_node_driver(server, database, tmp_path):
    settings = {"PORT": str(server.port), "PASSWORD": PASSWORD, "DATABASE": database}
    script = Path(__file__).parent / "node" / "driver.test.js"
    ran = subprocess.run(["node", script], env=os.environ | settings, cwd=tmp_path, timeout=300)
    assert ran.returncode == 0
