# Each target sets up what it needs, in a virtual environment inside the checkout. PYTHON may name the interpreter.
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --only-binary :all: --constraint constraints.txt

.PHONY: run test lint gpu train-setup bench trials

run: $(VENV)/base.done  ## Start the API and the page. Pass options as ARGS="--port 9000".
	$(BIN)/curvelens up $(ARGS)

# Three processes keep two cores busy while pages and servers wait. In the folders' order, the slowest files come first.
test: $(VENV)/dev.done
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# mypy and the import rules see the four folders under their installed names, through a link.
lint: $(VENV)/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p $(VENV)/source/curvelens
	ln -sfn $(foreach folder,models serving training app,"$(CURDIR)/$(folder)") $(VENV)/source/curvelens/
	cd $(VENV)/source && ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" $(foreach folder,models serving training app,-p curvelens.$(folder))
	cd $(VENV)/source && ../bin/lint-imports --config "$(CURDIR)/pyproject.toml" --no-cache

train-setup: $(VENV)/train.done

# See docs/speed.md for what these need. SETS is the folder of public sets, and CROWD takes 10 GB.
SETS ?= $(error Name the folder of public sets as SETS)
CROWD ?= $(SETS)/.crowd
CROPS = $(SETS)/market1501/bounding_box_test
bench: $(VENV)/dev.done .venv-peers/done
	$(BIN)/python -m benchmarks.servers $(CROPS)
	$(BIN)/python -m benchmarks.wide $(SETS)/nih-malaria $(CROPS)
	$(BIN)/python -m benchmarks.pages $(CROPS)
	$(BIN)/python -m benchmarks.million $(CROPS) $(CROWD)
	$(BIN)/python -m benchmarks.search_peers $(CROWD)
	$(foreach each,cells start_up smears encoders,$(BIN)/python -m benchmarks.$(each) &&) true

trials: $(VENV)/dev.done
	$(foreach each,limits overload kills soak,$(BIN)/python -m benchmarks.trials.$(each) &&) true

# The one install that compiles: hnswlib has no wheels.
.venv-peers/done: benchmarks/peers/requirements.txt .python-version
	@scripts/make-venv .venv-peers
	grep -E '^(onnxruntime|pillow)==' constraints.txt > .venv-peers/same.txt
	.venv-peers/bin/python -m pip install --constraint .venv-peers/same.txt --requirement $<
	touch $@

gpu: $(VENV)/base.done
	@scripts/use-gpu $(BIN)/python
	touch $(VENV)/gpu.chosen

# Installing curvelens brings the CPU builds back, so a step is done only once they have gone again.
KEEP_GPU = @if [ -e $(VENV)/gpu.chosen ]; then scripts/use-gpu $(BIN)/python || \
	{ echo "To go on with the CPU builds, delete $(VENV)." >&2; exit 1; }; fi

$(VENV)/base.done: pyproject.toml constraints.txt .python-version
	@scripts/make-venv $(VENV)
	$(INSTALL) --editable .
	$(KEEP_GPU)
	touch $@

$(VENV)/train.done: $(VENV)/base.done
	$(INSTALL) --editable '.[train]'
	$(KEEP_GPU)
	touch $@

$(VENV)/dev.done: $(VENV)/train.done
	$(INSTALL) --editable '.[cluster]' --group dev
	$(KEEP_GPU)
	touch $@
