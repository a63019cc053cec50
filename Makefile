# BROKER=kafka (or several names, quoted) limits a target to those brokers.
BROKER ?=
# ORDERS=file.jsonl gives the demo other orders. FERRY_URL gives it another backend.
ORDERS ?=

MODULES := . integration benchmarks
LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/bin/golangci-lint-$(LINTER_VERSION)

.PHONY: demo test lint integration up down images bench

demo:
	@go run ./examples/orders $(ORDERS)

# Needs no Docker.
test:
	go test -race ./...

lint: $(LINTER)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change:" $$unformatted; exit 1; }
	for module in $(MODULES); do \
		(cd $$module && go mod tidy -diff && go vet ./... && $(LINTER) run ./...) || exit 1; \
	done

$(LINTER):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv bin/golangci-lint $@

# These need Docker. See docs/test-brokers.md.
integration up down images:
	@$(MAKE) --no-print-directory -C integration $@ BROKER="$(BROKER)"

# BROKER=builtin needs no Docker.
bench:
	cd benchmarks && go run . $(if $(BROKER),-broker "$(BROKER)") $(BENCHFLAGS)
