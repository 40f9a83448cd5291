site_name: opgate
# ./dev docs copies the README, the changelog and docs/ there.
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            docstring_section_style: list
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: README.md
  - Guides:
      - docs/verify.md
      - docs/failures.md
      - docs/watch.md
      - docs/c-library.md
      - docs/coming-from-ttk.md
      - docs/problems.md
      - docs/ci.md
  - Reference:
      - docs/python.md
      - docs/runners.md
      - docs/files.md
      - docs/c-api.md
      - docs/contracts.md
      - docs/graphs.md
  - Explanation:
      - docs/verdict.md
      - docs/performance.md
      - docs/development.md
  - CHANGELOG.md
