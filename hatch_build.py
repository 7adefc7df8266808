"""Hatch's hook that compiles the kernels into a wheel, or into a checkout that is installed."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    def initialize(self, version, build_data):
        source = Path(self.root, "src")
        sys.path.insert(0, str(source))
        for setting in "NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT":
            os.environ.pop(setting, None)
        from weald.runtime.building import build
        from weald.runtime.machine_code.processors import LEVELS, this_processor
        from weald.runtime.machine_code.store import BUILT

        if version == "editable":
            build(BUILT, [this_processor()])
            return
        self.folder = tempfile.mkdtemp()
        build(Path(self.folder), list(LEVELS) if this_processor() in LEVELS else [this_processor()])
        build_data["force_include"][self.folder] = BUILT.relative_to(source.resolve()).as_posix()

    def finalize(self, version, build_data, artifact_path):
        if version != "editable":
            shutil.rmtree(self.folder)
