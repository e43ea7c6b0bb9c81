import os
from pathlib import Path

import booktools  # noqa: F401 (under OTHER_ROUND_OFF, importing it nudges the data)

# The kernels that nbval starts inherit this, and so find booktools as the chapters do.
_paths = [str(Path(__file__).parents[1] / "book"), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))
