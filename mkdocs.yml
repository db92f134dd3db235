site_name: prl_keras
theme: readthedocs
use_directory_urls: false
exclude_docs: "*.ipynb"
extra_css: [tables.css]
nav:
  - index.md
  - Using it:
      - command-line.md
      - settings.md
      - data.md
      - parts.md
      - own-hypothesis.md
      - lab.md
      - studies.md
      - answers.md
      - tuning.md
      - exploration.md
      - run-folder.md
  - What it finds:
      - method.md
      - reproduction-prl.md
      - reproduction-novelty.md
      - people.md
      - performance.md
  - architecture.md
  - api.md
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            show_submodules: false
            heading_level: 3
            docstring_options: { warn_unknown_params: false }
