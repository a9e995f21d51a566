site_name: bayesgp
site_description: Gaussian processes for PyMC
docs_dir: docs
site_dir: site
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false}
            docstring_section_style: list
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - recipes.md
  - Guide:
      - models.md
      - kernels.md
      - likelihoods.md
      - averaging.md
      - choosing.md
      - sampling.md
      - comparison.md
      - checks.md
      - explaining.md
      - series.md
      - groups.md
      - large-data.md
      - studies.md
      - pm-gp.md
      - scikit-learn.md
      - command-line.md
  - Measurements:
      - measurements/accuracy.md
      - measurements/verdict.md
      - measurements/coverage.md
      - measurements/performance.md
      - measurements/large-tables.md
      - measurements/results.md
  - Reference:
      - api.md
      - pairings.md
      - reference/limits.md
      - reference/priors.md
      - reference/fitting.md
      - reference/predictions.md
      - reference/scores.md
      - reference/findings.md
      - reference/auto.md
      - reference/solvers.md
      - reference/studies.md
      - reference/datasets.md
      - reference/input-files.md
      - file-formats.md
  - changelog.md
  - architecture.md
