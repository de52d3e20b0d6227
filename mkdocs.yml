site_name: explore-plugins
theme: readthedocs
nav:
  - Getting started: [index.md, tutorial.md, troubleshooting.md]
  - Guides: [sparse-rewards.md, go-explore.md, robots.md, deep-exploration.md, rollouts.md, search.md, adapters.md, studies.md]
  - Reference: [bonuses.md, tasks.md, compatibility.md, benchmarks.md, api.md]
  - Extending: [plugins.md, architecture.md]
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
