"""Run the README's example, and fail if it compiles or writes any cache."""

import os
import re
import sys
import tempfile
from pathlib import Path

(example,) = re.findall(r"```python\n(.*?)```", Path("README.md").read_text("utf-8"), re.DOTALL)
with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
    exec(example)
    assert "site-packages" in sys.modules["weald"].__file__, "weald is not installed from a wheel"
    assert "numba" not in sys.modules, "a kernel was compiled"
    from weald.runtime.building import every_kernel

    for kernel in every_kernel().values():  # The wheel was built with other versions of NumPy.
        kernel.load()
    assert not any(Path(os.environ["NUMBA_CACHE_DIR"]).iterdir())
