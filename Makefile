PYTHON ?= python3
BIN := .venv/bin
PRECOMPILE := $(BIN)/python -m fringeline.pipeline.precompile
# What Qt needs on Debian and Ubuntu; the tests also need a virtual screen.
QT_PACKAGES := libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 fonts-dejavu-core \
	libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 \
	libxcb-render-util0 libxcb-shape0 libxcb-xinerama0

.PHONY: demo test

demo: .venv/installed
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then sh .ci/system-packages $(QT_PACKAGES); fi
	$(BIN)/fringeline demo $(ARGS)

test: .venv/installed-dev
	@sh .ci/system-packages $(QT_PACKAGES) xvfb
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# The tests start Python hundreds of times, and it may have been told to keep no bytecode.
	$(BIN)/python -m compileall -q fringeline
	@# Otherwise both workers would compile the same loops, and tests would meet the message.
	$(PRECOMPILE) holo 0 1 & $(PRECOMPILE) spectra 0 1 && wait $$!
	$(BIN)/pytest -n 2 --dist worksteal --max-worker-restart 0 $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@ .venv/installed
