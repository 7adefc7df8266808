"""MkDocs hooks: the README and the changelog as pages, and a reference page for each name."""

import inspect
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from sklearn.base import BaseEstimator

import weald

README = Path(__file__).parents[2] / "README.md"
CHANGELOG = README.with_name("CHANGELOG.md")
INHERITED = "`get_params`, `set_params` and the routing of metadata are scikit-learn's."


def _section(name: str) -> str:
    if name.endswith(("Regressor", "Classifier", "Ranker")):
        return "Estimators"
    return "Other classes" if name[0].isupper() else "Functions"


def _page(name: str) -> str:
    if _section(name) == "Estimators":
        return f"::: weald.{name}\n\n{INHERITED}"
    # Users construct no result, and a Model's methods are for weald's own use.
    members = "members: false" if name == "Model" else "filters: ['!^_', '!^of$']"
    return f"::: weald.{name}\n    options: {{merge_init_into_class: false, {members}}}"


def on_config(config: MkDocsConfig) -> None:
    sections: dict[str, list[object]] = {"Estimators": [], "Functions": [], "Other classes": []}
    for name in weald.__all__:
        sections[_section(name)].append({name: f"api/{name}.md"})
    pages = [{title: entries} for title, entries in sections.items()]
    config.nav = [*(config.nav or []), {"API reference": pages}]


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {f"api/{name}.md": _page(name) for name in weald.__all__}
    pages["index.md"] = README.read_text(encoding="utf-8").replace("](docs/", "](")
    pages["CHANGELOG.md"] = CHANGELOG.read_text(encoding="utf-8").replace("](docs/", "](")
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))


def on_page_content(html: str, page: Page, **_: Any) -> None:
    """Fail a strict build if an estimator's page lacks a parameter, method or fitted attribute."""
    if _section(name := page.file.name) != "Estimators":
        return
    cls = getattr(weald, name)
    marks = {key: f"<code>{key}</code></strong>" for key in inspect.signature(cls).parameters}
    for key in set(dir(cls)) - set(dir(BaseEstimator)) - set(marks) - set(cls.__dataclass_fields__):
        if not key.startswith("_") and not key.endswith("_request"):
            marks[key] = f'id="weald.{name}.{key}"'
    if absent := [key for key, mark in marks.items() if mark not in html]:
        get_plugin_logger("reference").warning(f"The page of {name} lacks {absent}.")
