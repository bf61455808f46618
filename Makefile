# Each target first has scripts/need install what it lacks: a Debian package, or a pinned tool as NAME@VERSION.

export TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/wproto-tools
GOLANGCI_VERSION := v2.16.0
MAGO_VERSION := 1.59.0
NATS_VERSION := v2.15.4
RUFF_VERSION := 0.17.9
MYPY_VERSION := 2.5.0
# The oldest and the newest of each that the manual names and conda-forge has.
MATRIX := php@8.1.0 php@8.5.9 php-bare@8.1.0 python@3.15.0 python@3.15.1 nodejs@26.1.0 nodejs@26.10.0
RUFF := "$(TOOLS)/ruff-$(RUFF_VERSION)/bin/ruff"
MYPY := "$(TOOLS)/mypy-$(MYPY_VERSION)/bin/mypy"
GOLANGCI := "$(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint"
MAGO := "$(TOOLS)/mago-$(MAGO_VERSION)/bin/mago"
NODE_TOOLS := sdk/node/node_modules/.package-lock.json

.PHONY: build test matrix chaos lint demo bench chart dist

build:
	go build -o bin/wproto ./cmd/wproto

dist:
	@scripts/need jq npm python3-pip zip
	@scripts/dist

# The race detector needs a C compiler.
test: build $(NODE_TOOLS)
	@scripts/need gcc jq libc6-dev php-cli php-fpm php-gd php-laravel-serializable-closure php-psr-log php-sqlite3 php-symfony-config php-symfony-dependency-injection php-symfony-expression-language php-symfony-process phpunit python3
	@scripts/need composer git npm php-zip python3-pip python3-venv unzip zip nats-server@$(NATS_VERSION)
	go test -race -p 1 ./...
	cd bench && go test -race ./...
	cd sdk/php && phpunit --fail-on-skipped
	cd sdk/python && python3 -m unittest discover -s tests
	node --test sdk/node/test/*.test.js

# make matrix [ONLY=regexp]
matrix: build $(NODE_TOOLS)
	@scripts/matrix '$(value ONLY)' $(MATRIX)

# make chaos [SEED=n] [JOBS=n] [CLUSTER_JOBS=n]
chaos:
	@scripts/need php-cli nats-server@$(NATS_VERSION)
	@scripts/need nodejs python3
	go test ./internal/chaos -count=1 -v -timeout 0 -seed $(or $(SEED),1) -jobs $(or $(JOBS),1000000)
	go test ./internal/clusterchaos -count=1 -v -timeout 30m -seed $(or $(SEED),1) -jobs $(or $(CLUSTER_JOBS),100000)

lint: $(NODE_TOOLS)
	@scripts/need gcc libc6-dev nodejs php-cli php-codesniffer php-psr-log golangci-lint@$(GOLANGCI_VERSION) mago@$(MAGO_VERSION)
	$(GOLANGCI) run ./...
	cd bench && $(GOLANGCI) run ./...
	GOOS=darwin go build ./...
	cd sdk/php && phpcs && $(MAGO) analyze
	@scripts/need python3 python3-venv ruff@$(RUFF_VERSION) mypy@$(MYPY_VERSION)
	$(RUFF) check .
	cd sdk/python && $(MYPY) --strict --python-version 3.15 wproto
	sdk/node/node_modules/.bin/eslint --config sdk/node/eslint.config.js .
	sdk/node/node_modules/.bin/tsc -p sdk/node

demo:
	@scripts/need php-cli
	@examples/digest/demo.sh "$$(go env GOROOT)/src" bin/demo

# make bench [ROWS=regexp] [ROUNDS=n] [QUICK=1] [BENCHFLAGS='-cpuprofile /tmp/cpu.prof']
bench: $(NODE_TOOLS)
	@scripts/need nodejs php-cli php-fpm php-symfony-process python3 nats-server@$(NATS_VERSION)
	@cd bench && go run . -rows '$(value ROWS)' $(if $(ROUNDS),-rounds $(ROUNDS)) $(if $(QUICK),-quick) $(BENCHFLAGS)

# make chart < TABLE.md, where TABLE.md is the output of make bench
chart:
	@svg=$$(cd bench && go run ./chart) && printf '%s\n' "$$svg" > docs/performance.svg

$(NODE_TOOLS): sdk/node/package-lock.json
	@scripts/need npm
	cd sdk/node && npm ci --no-audit --no-fund
