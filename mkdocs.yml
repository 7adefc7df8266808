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
            extensions: [dataclasses, docs/site/docstrings.py]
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

# docs/site/pages.py makes index.md from the README, adds CHANGELOG.md, and appends the API reference.
nav:
  - Start: index.md
  - tutorial.md
  - Guide:
      - choosing.md
      - tables.md
      - Counts, bounds and censoring: targets.md
      - time-and-text.md
      - uncertainty.md
      - explanation.md
      - readable-models.md
      - plots.md
      - design.md
      - campaigns.md
      - command-line.md
      - table-files.md
      - Coming from other libraries: migrating.md
  - Deployment and scale: [deployment.md, onnx.md, dask.md]
  - How it works: [methods.md, boosting.md, trees-and-forests.md, soft-trees.md]
  - The project: [CHANGELOG.md, model-format.md, limits.md, benchmarks.md, architecture.md]
