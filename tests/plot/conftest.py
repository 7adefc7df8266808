import warnings

import matplotlib.pyplot as plt
import pytest
from matplotlib.text import Text


@pytest.fixture(autouse=True)
def _no_figures_open():
    plt.close("all")


@pytest.fixture
def texts():
    """Render an axes' figure, which fails on a bad formula, and return its text."""

    def texts(ax):
        ax.figure.canvas.draw()
        found = [text for text in ax.figure.findobj(Text) if text.get_visible()]
        assert not any(
            x.get_parse_math() and "$" in x.get_text()
            for x in found
            if "mathdefault" not in x.get_text()
        )
        return [" ".join(text.get_text().splitlines()) for text in found]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Glyph")
        yield texts
