# Every target sets up what it needs in .venv. Pass options with ARGS, as in
#   make test ARGS="-k session"

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The project is compiled by its own rule below, which knows what has changed.
INSTALL = TWOSTACK_COMPILE=0 $(BIN)/python tools/progress.py "Installing $(1)" \
	$(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
# Tests start Python hundreds of times, so it keeps its bytecode whatever the environment says.
PYTEST := PYTHONDONTWRITEBYTECODE= $(CURDIR)/$(BIN)/python -m pytest --dist loadgroup
# On any machine: a test of brokers waits about four times as long as it computes.
WAITING := --numprocesses 8
SOURCES := setup.py tools/declare.py $(shell find worker -name '*.py' -o -name '*.pxd' -o -name '*.h')
SANITIZED := build/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# Words, the scanners, stored state and the native client: all that handles memory by itself.
SANITIZED_TESTS := $(wildcard tests/words tests/events/test_*scanner.py) tests/windows \
	tests/aggregates/test_laws.py tests/pipeline/test_expressions.py tests/state tests/memory tests/history/test_arrow.py \
	$(addprefix tests/engine/test_,odd_values.py row_json.py regrouped.py) \
	$(addprefix tests/kafka/test_,transport.py record_batches.py batch_reader.py records.py tokens.py)
FUZZ_SEEDS ?= 100:2100
# Python is not built for ASan, so it is preloaded, and given every allocation to watch.
IN_SANITIZED = cd $(SANITIZED) && PYTHONPATH=$$PWD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)"
SANITIZED_PYTEST = $(IN_SANITIZED) $(PYTEST) --numprocesses 3 --timeout 3000 --capture sys
REMOVE_COMPILED := find worker -name '*.so' -delete

.PHONY: help demo test test-interpreted test-portable test-upgrade test-spark test-sanitized \
	test-sanitized-long sanitized lint kafka soak bench build clean always

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1:/p' Makefile | awk -F: '{printf "%-26s%s\n", $$1, $$2}'

demo: build ## a live table from the real worker, on an embedded broker
	@exec $(BIN)/twostack demo $(ARGS)

test: $(VENV)/.test build ## every test, compiled; some need Docker, or Java and Maven
	$(PYTEST) $(WAITING) $(ARGS)

test-interpreted: $(VENV)/.test ## the tests that need no broker, without the compiled modules
	@$(REMOVE_COMPILED)
	$(PYTEST) --numprocesses auto -m "not broker" $(ARGS)

test-portable: $(VENV)/.test build ## the tests that need a broker, on the portable Kafka client
	TWOSTACK_NATIVE=0 $(PYTEST) $(WAITING) -m broker $(ARGS)

test-upgrade: $(VENV)/.test build ## upgrades from each released worker, which it takes from git history
	@$(BIN)/python -m tests.upgrade.release
	$(BIN)/python -m pytest --numprocesses 2 tests/upgrade/from_releases.py $(ARGS)

test-spark: $(VENV)/.spark build ## replay_on_spark, on a local Spark; needs Java
	$(BIN)/python -m pytest tests/history/on_spark.py $(ARGS)

test-sanitized: sanitized ## words, scanners, stored state and the native client, under ASan and UBSan
	$(SANITIZED_PYTEST) $(or $(ARGS),$(SANITIZED_TESTS))

# ASan can't run under the memory cap of test_limits.py.
test-sanitized-long: test-sanitized ## those, all of the engine, and a long fuzz of stored state
	$(SANITIZED_PYTEST) -m "not broker" --ignore tests/shaping/test_limits.py \
		$(addprefix tests/,aggregates engine events shaping recipes serving history/test_sorting.py)
	export TWOSTACK_SEEDS=$(FUZZ_SEEDS); $(SANITIZED_PYTEST) tests/state/test_damage.py

# A copy is compiled, so that the modules in worker/ stay as they are. Both builds use the same C.
sanitized: $(VENV)/.test
	rm -rf $(SANITIZED)
	mkdir -p $(SANITIZED)/build build/cython
	ln -s ../../cython $(SANITIZED)/build/cython
	tar -c --exclude='*.so' --exclude=__pycache__ $$(git ls-files | cut -d/ -f1 | uniq) | tar -x -C $(SANITIZED)
	cd $(SANITIZED) && CFLAGS="$(SANITIZERS) -O0 -g1" LDFLAGS="$(SANITIZERS)" \
		$(CURDIR)/$(BIN)/python setup.py --quiet build_ext --inplace --build-lib ../lib.sanitized
	$(IN_SANITIZED) $(CURDIR)/$(BIN)/python -m worker --version | grep -F '(compiled)'

lint: $(VENV)/.test ## ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict worker

kafka: $(VENV)/.test ## a throwaway real broker, in the foreground
	@exec $(BIN)/python -m tests.support.broker $(ARGS)

soak: $(VENV)/.test build ## three workers and three brokers through 300 faults, with every row checked
	@exec $(BIN)/python -m tests.soak $(ARGS)

bench: $(VENV)/.test build ## the benchmarks
	@exec $(BIN)/python -m benchmarks $(ARGS)

build: $(VENV)/.compiled ## .venv/bin/twostack, compiled

clean: ## remove .venv and all that was compiled
	$(REMOVE_COMPILED)
	rm -rf $(VENV) build dist *.egg-info

$(VENV)/.run: pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "twostack needs Python 3.11 or newer. Name one: make PYTHON=python3.12" >&2; exit 2; }
	@echo "Setting up $(VENV)" >&2
	@$(PYTHON) -m venv $(VENV)
	@$(call INSTALL,dependencies) --upgrade setuptools --editable .
	@touch $@

$(VENV)/.test: $(VENV)/.run
	@$(call INSTALL,test tools) --editable '.[test]'
	@touch $@

$(VENV)/.spark: $(VENV)/.test
	@$(call INSTALL,Spark) --editable '.[spark]'
	@touch $@

# A compiled module hides its source, so the old ones go first. Unchanged ones return from build/.
$(VENV)/.compiled: $(VENV)/.run $(SOURCES) $(if $(shell find worker -name '*.so'),,always)
	@echo "Building the compiled modules, which takes minutes only the first time" >&2
	@$(REMOVE_COMPILED)
	@$(BIN)/python setup.py --quiet build_ext --inplace >&2
	@touch $@
