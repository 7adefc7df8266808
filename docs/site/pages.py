"""MkDocs hooks: the README as the front page, and a page of reference for each public name."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import weald

README = Path(__file__).parents[2] / "README.md"


def _section(name: str) -> str:
    if name.endswith(("Regressor", "Classifier")):
        return "Estimators"
    return "Results" if name[0].isupper() else "Functions"


def on_config(config: MkDocsConfig) -> None:
    sections: dict[str, list[object]] = {"Estimators": [], "Functions": [], "Results": []}
    for name in weald.__all__:
        sections[_section(name)].append({name: f"api/{name}.md"})
    pages = [{title: entries} for title, entries in sections.items()]
    config.nav = [*(config.nav or []), {"API reference": pages}]


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {f"api/{name}.md": f"::: weald.{name}" for name in weald.__all__}
    pages["index.md"] = README.read_text(encoding="utf-8").replace("](docs/", "](")
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
