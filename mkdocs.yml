site_name: prl_keras
theme: readthedocs
use_directory_urls: false
exclude_docs: |
  savedmodel.ipynb
  scripts/
  figures/unfinished/
hooks: [docs/scripts/notebook_pages.py]
extra_css: [tables.css]
validation: { anchors: warn }
nav:
  - index.md
  - Tutorial:
      - tutorial.ipynb
  - How-to guides:
      - lab.md
      - own-hypothesis.md
      - studies.md
      - reading-a-report.md
      - own-model.md
      - tuning.md
      - exploration.md
      - agent.md
      - reproducing.md
      - extending.md
  - Explanation:
      - method.md
      - answers.md
      - reproduction-prl.md
      - reproduction-novelty.md
      - people.md
      - performance.md
      - architecture.md
  - Reference:
      - glossary.md
      - command-line.md
      - settings.md
      - data.md
      - parts.md
      - run-folder.md
      - api.md
markdown_extensions: [tables, fenced_code, md_in_html]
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
