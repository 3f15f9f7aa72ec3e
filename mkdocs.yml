site_name: discrepant
site_description: Two-sample tests, score matching and Stein tests, with no normalising constant
strict: true
# The built pages open from disk, with no server.
use_directory_urls: false
exclude_docs: "*.py"
hooks:
  - docs/hooks.py
watch: [README.md, src]

nav:
  - Start: index.md
  - Manual:
      - Comparing: comparing.md
      - Breaks and distances: breaks.md
      - Adjusting, and many groups: adjusting.md
      - Text, vectors and images: text.md
      - Monitoring: monitoring.md
      - Synthetic data: audit.md
      - Fitting: fitting.md
      - Networks: networks.md
      - Categories, shares and directions: families.md
      - Comparing networks: differences.md
      - Checking: checking.md
      - Checking a sampler: mcmc.md
      - Files: files.md
      - Reports: reports.md
      - Scale: scale.md
      - The GPU: gpu.md
      - Training losses: losses.md
      - Learned kernels: deep.md
  - Background:
      - Methods: methods.md
      - Benchmarks: benchmarks.md
      - Studies of fits: fit-studies.md
      - Architecture: architecture.md
  - Reference:
      - discrepant: reference/discrepant.md
      - discrepant.models: reference/models.md
      - discrepant.kernels: reference/kernels.md
      - discrepant.plots: reference/plots.md
      - discrepant.testing: reference/testing.md
      - Results: reference/results.md
      - The command: reference/command.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options:
              # Parameters that another function documents are listed together, as "x, y: As for ...".
              warn_unknown_params: false
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
