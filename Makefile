# Empty selects the version in .python-version, the latest that ONNX Runtime supports.
PYTHON ?=
EXTRAS ?= lite,onnx,dev
BIN := .venv/bin
READY := .venv/.installed
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
DEMO := work_dirs/demo
DEMO_CONFIG := configs/cenet/cenet-ram-am_demo_synthetic.py
# What the shipped model segments. Name a real one: make demo PHOTO=street.jpg
PHOTO ?= $(DEMO)/data/street.png

.PHONY: demo test test-unit lint install

demo: $(READY)
	rm -rf $(DEMO)
	$(BIN)/python tools/make_demo_data.py $(DEMO)/data
	$(BIN)/python tools/train.py $(DEMO_CONFIG) --work-dir $(DEMO)
	$(BIN)/python tools/test.py $(DEMO_CONFIG) "$$(cat $(DEMO)/last_checkpoint)" --work-dir $(DEMO) --show-dir $(DEMO)/overlays
	$(BIN)/mmseg-ext predict cenet-ram-am-camvid "$(PHOTO)" --out $(DEMO)/shipped

test: $(READY)
	$(PYTEST)

test-unit: $(READY)
	$(PYTEST) tests/unit

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: $(READY)

$(READY): requirements.txt setup.py pyproject.toml .python-version
	@set -e; python='$(PYTHON)'; [ -n "$$python" ] || python=$$(bash tools/find_python.sh); \
	version=$$("$$python" -V); \
	[ "$$($(BIN)/python -V 2>/dev/null)" = "$$version" ] || "$$python" -m venv --clear .venv
	$(BIN)/python -m pip install --editable '.[$(EXTRAS)]'
	@# MMEngine brings the OpenCV that needs libGL, which a headless machine lacks.
	$(BIN)/python -c 'import cv2' 2>/dev/null || $(BIN)/python -m pip install --force-reinstall --no-deps opencv-python-headless
	touch $@
