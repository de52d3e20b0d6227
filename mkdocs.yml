site_name: explore-plugins
theme: readthedocs
nav:
  - index.md
  - Getting started: [tutorial.md, choosing.md, troubleshooting.md, rlexplore.md]
  - Attaching a strategy: [adapters.md, bonuses.md, weights.md, diagnostics.md, encoders.md, mazes.md, thompson.md, noise.md, rollouts.md, search.md]
  - Building on it: [explorer.md, models.md, other-tools.md, plugins.md, own-adapter.md]
  - Running experiments: [cli.md, config.md, studies.md, suite.md, tasks.md]
  - Reference: [glossary.md, api.md, compatibility.md, benchmarks.md, architecture.md]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/api]  # which make docs assembles
          options:
            docstring_style: sphinx
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
