"""`weald warmup`: compile any kernel that the package has no code for on this machine."""

import time

from weald.cli.messages import tell
from weald.runtime.building import compile_missing
from weald.runtime.machine_code.processors import this_processor


def warmup() -> None:
    start = time.perf_counter()
    compile_missing([this_processor()])  # Its imports also have Matplotlib list the fonts.
    tell(f"ready, in {time.perf_counter() - start:.1f} s")
