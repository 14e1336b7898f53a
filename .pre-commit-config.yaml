# The hooks run the tools of the active environment, so their versions are those of the `dev` extra, as in CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: lint-imports
        name: import contracts
        entry: lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: render-tables
        name: result tables
        entry: python docs/tools/render_tables.py
        language: system
        files: ^(README\.md|docs/results\.md|docs/tools/|baselines/results/)
        pass_filenames: false
