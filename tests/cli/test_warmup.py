import json
import subprocess
import sys

# In a process of its own, where no other test can have compiled anything.
AUDIT = """
import importlib, json, pkgutil
import weald
from weald.cli import main
from weald.runtime.compiling import KERNELS

assert main(["warmup"]) == 0
for module in pkgutil.walk_packages(weald.__path__, "weald."):
    if module.name != "weald.__main__":
        importlib.import_module(module.name)
print(json.dumps([[k.function.__module__, k._find() is not None] for k in KERNELS]))
"""


def test_warmup_compiles_every_kernel():
    process = subprocess.run([sys.executable, "-c", AUDIT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stderr.startswith("weald: ready")
    kernels = json.loads(process.stdout)
    assert {"models", "tables", "training"} <= {name.split(".")[1] for name, _ in kernels}
    assert [name for name, is_compiled in kernels if not is_compiled] == []
