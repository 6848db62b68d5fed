site_name: gramian
site_description: Linear models that are right by default, and fast
exclude_docs: |
  /*.py
  __pycache__/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false # Otherwise every page asks a third party for its fonts.
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py:Estimators]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Guides:
      - guides/regression.md
      - guides/credit.md
      - guides/wide-data.md
      - guides/click-log.md
      - guides/big-data.md
  - Background:
      - choosing.md
      - mathematics.md
      - migration.md
      - benchmarks.md
  - Tables and formulas:
      - formulas.md
      - models.md
      - files.md
      - reports.md
      - command-line.md
      - streaming.md
      - scale.md
      - export.md
  - Arrays:
      - estimators.md
      - penalties.md
      - inference.md
      - gradient-descent.md
      - online.md
      - calibration.md
  - Internals:
      - architecture.md
      - adding-a-loss.md
  - api.md
