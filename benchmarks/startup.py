"""Time whole processes: the README's example at first and later, and one answer from a saved model.

Run it in an environment into which weald's wheel was just installed, from the root of a checkout.
"""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import tables
from boosters import STANDARD
from measuring import print_header, print_row, time_in_turns, timed

ANSWERS = {
    "weald": "import numpy, weald; weald.load({!r}).predict(numpy.zeros((1, 28)))",
    "LightGBM": "import numpy, lightgbm; "
    "lightgbm.Booster(model_file={!r}).predict(numpy.zeros((1, 28)))",
}


def run(program):
    subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)


def main():
    (example,) = re.findall(r"```python\n(.*?)```", Path("README.md").read_text("utf-8"), re.DOTALL)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        print_header("process", "seconds")
        print_row("the README's example, first", timed(run, example)[1])
        print_row("later", *time_in_turns({0: partial(run, example)}, 3).values())

        import weald

        paths, rows = {x: str(Path(folder, x)) for x in ANSWERS}, tables.simulate_dense(50_000)
        weald.save(STANDARD["weald"](True).fit(*rows), paths["weald"])
        STANDARD["LightGBM"](True).fit(*rows).booster_.save_model(paths["LightGBM"])
        jobs = {x: partial(run, program.format(paths[x])) for x, program in ANSWERS.items()}
        for name, seconds in time_in_turns(jobs, 9).items():
            print_row(f"load and answer one row, {name}", seconds)


if __name__ == "__main__":
    main()
