site_name: Cortivox
theme: readthedocs
exclude_docs: |
  *.py
  __pycache__/

nav:
  - index.md
  - installing.md
  - Guides:
      - transcribing.md
      - subtitles.md
      - calls.md
      - alignment.md
      - commands.md
      - live.md
      - training.md
      - server.md
      - pipelines.md
      - hmm.md
      - cortical.md
  - Reference:
      - reference/formats.md
      - reference/grammars.md
      - reference/models.md
      - reference/limits.md
      - reference/methods.md
      - reference/cbhmm.md
      - reference/api.md
  - About:
      - benchmarks.md
      - model-card.md
      - architecture.md
      - licences.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            extensions: [docs/fences.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
