# `make docs` builds this into build/site.
site_name: weald
site_dir: build/site
use_directory_urls: false  # So that the site also works from a folder, with no server.
exclude_docs: /site/*.py
hooks: [docs/site/pages.py]
extra_css: [site/style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon: {logo: material/forest}
  features: [content.code.copy, navigation.footer, navigation.prune]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_style: null
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - architecture.md
  - auto.md
  - benchmarks.md
  - boosting.md
  - choosing.md
  - command-line.md
  - conformal.md
  - dask.md
  - design.md
  - distributions.md
  - explanation.md
  - linear-trees.md
  - model-format.md
  - onnx.md
  - plots.md
  - report.md
  - rules.md
  - soft-trees.md
  - table-files.md
  - tables.md
  - trees-and-forests.md
  - tuning.md
  - uncertainty.md
