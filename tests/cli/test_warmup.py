import json
import subprocess
import sys

# In a process of its own, where no other test can have compiled anything. All that `kernel`
# returns share one code object, which also finds those made by a factory or kept in a table.
AUDIT = """
import gc, importlib, inspect, json, pkgutil
import weald
from weald.cli import main
from weald.runtime.compiling import kernel

for module in pkgutil.walk_packages(weald.__path__, "weald."):
    if module.name != "weald.__main__":
        importlib.import_module(module.name)
assert main(["warmup"]) == 0
code = kernel(print).__code__
print(json.dumps([
    [f"{f.__module__}.{f.__name__}", inspect.getclosurevars(f).nonlocals["compiled"] is not None]
    for f in gc.get_objects()
    if type(f) is type(kernel) and f.__code__ is code and f.__wrapped__ is not print
]))
"""


def test_warmup_compiles_every_kernel():
    process = subprocess.run([sys.executable, "-c", AUDIT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stderr.startswith("weald: ready")
    kernels = json.loads(process.stdout)
    assert {"models", "tables", "training"} <= {name.split(".")[1] for name, _ in kernels}
    assert [name for name, is_compiled in kernels if not is_compiled] == []
