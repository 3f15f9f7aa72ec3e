site_name: discrepant
site_description: Two-sample tests, score matching and Stein tests, with no normalising constant
strict: true
# The built pages open from disk, with no server.
use_directory_urls: false
exclude_docs: "*.py"
hooks:
  - docs/hooks.py
watch: [README.md, CHANGELOG.md, src]

nav:
  - Start:
      - index.md
      - tutorial.md
  - Compare:
      - comparing.md
      - pipeline.md
      - adjusting.md
      - groups.md
      - dependent-rows.md
      - weights.md
      - text.md
      - monitoring.md
      - changes.md
      - impact.md
      - audit.md
      - kernels.md
      - deep.md
  - Fit and check:
      - networks.md
      - paper.md
      - families.md
      - differences.md
      - fitting.md
      - checking.md
      - unusual.md
      - mcmc.md
      - losses.md
  - Read, share and scale:
      - files.md
      - recipes.md
      - reports.md
      - scale.md
      - gpu.md
  - Help:
      - glossary.md
      - troubleshooting.md
      - CHANGELOG.md
  - Reference:
      - reference/index.md
      - reference/output.md
      - reference/formats.md
      - reference/two-sample.md
      - reference/breaks.md
      - reference/gates.md
      - reference/items.md
      - reference/monitors.md
      - reference/changes.md
      - reference/impact.md
      - reference/audits.md
      - reference/models.md
      - reference/networks.md
      - reference/stein.md
      - reference/computing.md
  - API:
      - discrepant: api/discrepant.md
      - discrepant.models: api/models.md
      - discrepant.kernels: api/kernels.md
      - discrepant.plots: api/plots.md
      - discrepant.testing: api/testing.md
      - Result classes: api/results.md
      - The command: api/command.md
  - The project:
      - results.md
      - reference/studies.md
      - architecture.md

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
