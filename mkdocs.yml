site_name: Mercer
site_description: Fast, certified kernel machines
strict: true
use_directory_urls: false # so that the built site also reads from a folder

theme:
  name: material
  font: false # nothing is fetched from elsewhere
  logo: icon.svg
  favicon: icon.svg
  palette:
    primary: white
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra:
  generator: false
extra_css: [tools/site.css]

hooks: [docs/tools/hooks.py]
exclude_docs: |
  tools/*.py
  __pycache__/
not_in_nav: |
  examples/
  LICENSE.md
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: [docs/tools/docstrings.py]
            filters: ["!^_", "^__call__$"]
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_root_full_path: false
            show_source: false
            show_symbol_type_heading: true
            line_length: 90

nav:
  - Overview: index.md
  - Start:
      - which-estimator.md
      - walkthrough.md
      - tutorial.md
      - explorer.md
      - scikit-learn.md
      - libsvm.md
      - glossary.md
  - Models:
      - auto.md
      - kernels.md
      - learning.md
      - losses.md
      - additive.md
      - gaussian-processes.md
      - kernel-pca.md
      - two-sample.md
      - anomalies.md
      - scaling.md
  - Tuning and scoring:
      - selection.md
      - criteria.md
      - validation.md
      - probabilities.md
  - After the fit:
      - plots.md
      - explaining.md
      - updating.md
      - deployment.md
  - Commands and files:
      - cli.md
      - training.md
      - data.md
      - preparation.md
      - model-files.md
      - model-format.md
      - onnx.md
  - Inside:
      - mathematics.md
      - design.md
      - performance.md
      - CONTRIBUTING.md
  - CHANGELOG.md
  - API reference:
      - reference/estimators.md
      - reference/kernels.md
      - reference/losses.md
      - reference/terms.md
      - reference/explain.md
      - reference/io.md
      - reference/plot.md
