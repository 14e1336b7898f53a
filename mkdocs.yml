site_name: tvtropes-books
site_description: A dataset of spoiler spans from TV Tropes' book pages, and spoiler detectors trained on it

theme:
  name: readthedocs
extra_css: [style.css]

nav:
  - index.md
  - Guides:
      - guides/build-dataset.md
      - guides/reproduce-papers.md
      - guides/own-data.md
      - guides/hide-spoilers.md
  - results.md
  - Reference:
      - dataset.md
      - pages.md
      - build.md
      - input.md
      - training.md
      - evaluation.md
      - predict.md
      - markup.md
      - clickbait.md
      - commands.md
      - api.md

exclude_docs: |
  /tools/
  *.py

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/tools/mkdocs_hooks.py]

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., crawler, baselines]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
