# BROKER=kafka (or several names, quoted) limits a target to those brokers.
BROKER ?=
# ORDERS=file.jsonl gives the demo other orders. FERRY_URL gives it another backend.
ORDERS ?=
# PLATFORMS=linux/arm64 (or several, quoted) gives dist other targets.
PLATFORMS ?= linux/amd64 darwin/arm64 windows/amd64

MODULES := . integration benchmarks
LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/bin/golangci-lint-$(LINTER_VERSION)

.PHONY: demo test lint integration up down images chaos watermill scale bench dist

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
integration up down images chaos watermill:
	@$(MAKE) --no-print-directory -C integration $@ BROKER="$(BROKER)"

# Needs no Docker. See docs/builtin.md.
scale:
	cd integration && go run ./cmd/scale $(SCALEFLAGS)

# BROKER=builtin needs no Docker.
bench:
	cd benchmarks && go run . $(if $(BROKER),-broker "$(BROKER)") $(BENCHFLAGS)

# Builds dist/OS-ARCH/ferry. Without cgo, it needs no C library to run.
dist:
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags='-s -w' -o dist/$$os-$$arch/ ./cmd/ferry || exit 1; \
	done
