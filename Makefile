.PHONY: check lint test site format

check: lint test

lint:
	ruff format --check .
	ruff check .
	mypy
	lint-imports

test:
	python -m pytest -n auto

site:
	mkdocs build --strict

format:
	ruff check --fix-only .
	ruff format .
