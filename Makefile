# Every target sets up what it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
# Test files that run at once. Cluster tests mostly wait, so this may exceed the number of cores.
WORKERS ?= 5

# The tests start Python hundreds of times, and each start would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
# Several API servers share the cores then, and each wastes less of them on one thread.
PYTEST := GOMAXPROCS=1 $(BIN)/pytest --numprocesses $(WORKERS)
DEMO := $(BIN)/claimkeeper sandbox --set routes.mode=enforce --

.PHONY: demo picture unit test integration pythons soak lint generate dist bench kind

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

demo: .venv/.installed
	$(DEMO) bash examples/demo.sh

# docs/demo.svg, from the demo's real output.
picture: .venv/.installed
	$(DEMO) $(BIN)/python scripts/picture.py

unit: .venv/.installed
	$(PYTEST) -m 'not cluster and not slow and not soak'

# Everything but `integration` and `soak`, on the newest supported Kubernetes and Helm.
test: .venv/.installed
	$(PYTEST) -m 'not integration and not soak'

# Argo CD, and the image under a real kubelet. Then the suite's core on the oldest supported
# Kubernetes and Helm.
integration: .venv/.installed
	$(PYTEST) -m integration
	$(PYTEST) -m 'core and not soak' --kubernetes 1.30 --helm 3

# The tests that need no cluster, on the oldest and newest supported Python, or on PYTHONS='3.12 3.13'.
pythons: .venv/.installed
	$(BIN)/python scripts/pythons.py --workers $(WORKERS) $(PYTHONS)

soak: .venv/.installed
	$(BIN)/pytest -m soak -s

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/.installed
	$(BIN)/python scripts/generate_crds.py

# IMAGE=registry.example.com/claimkeeper makes that the packaged chart's default image.
# TAG=v1.2.0 stops the build unless that is the version.
dist: .venv/.installed
	$(BIN)/python scripts/dist.py $(if $(IMAGE),--image '$(IMAGE)') $(if $(TAG),--tag '$(TAG)')

# BENCH=--quick for a short run; BENCH=--help for the rest.
bench: .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BIN)/python -m benchmarks $(BENCH)

kind: .venv/.installed
	bash scripts/kind.sh
