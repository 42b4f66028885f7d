site_name: jaxparse
# The whole repository, so that the same links work in the site and in the files.
docs_dir: ..
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/LICENSE
  !/docs/
  /docs/*.py
  /docs/*.yml
  !/jaxparse/
  __pycache__/
  !/experiments/
  /experiments/*
  !/experiments/results/
  /experiments/results/*
  !/experiments/results/report/
  !/experiments/results/benchmark/
  !/experiments/results/annotation/
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: |
  /experiments/
  /jaxparse/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            extensions: [fence_examples.py]
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
nav:
  - README.md
  - Tutorials:
      - docs/tutorials/text-to-trees.md
      - docs/tutorials/questions.md
      - docs/tutorials/own-model.md
      - docs/tutorials/the-study.md
      - docs/small-treebank.md
  - Parsers:
      - docs/parsing.md
      - docs/training.md
      - docs/recipes.md
      - docs/data.md
      - docs/annotating.md
      - docs/checkpoints.md
      - docs/interop.md
  - Building blocks:
      - docs/decoders.md
      - docs/models.md
      - docs/hardware.md
  - Experiments:
      - docs/experiments.md
      - docs/papers.md
      - docs/results.md
      - docs/benchmarks.md
  - The project:
      - docs/architecture.md
      - docs/reference.md
      - CHANGELOG.md
