# BROKER=kafka (or several names, quoted) limits a target to those brokers.
BROKER ?=

.PHONY: up down images integration watermill chaos

# Start the brokers on loopback, leave them running and print their URLs.
up:
	@go run ./cmd/brokers up $(BROKER)

# Remove what "up" started, data included.
down:
	@go run ./cmd/brokers down $(BROKER)

# Build the stand-in images that FERRY_IMAGES=standin selects.
images:
	@images/build.sh $(BROKER)

# Run the tests on real brokers, and print the matrix of case by backend.
BROKERS := kafka rabbitmq rocketmq activemq
PACKAGES := $(if $(BROKER),$(addprefix ./,$(BROKER)),./...)

integration:
	@export FERRY_RESULTS=$$(mktemp -d); trap 'rm -rf $$FERRY_RESULTS' EXIT; \
	go test -race -count=1 -p 2 -timeout 20m $(PACKAGES); tested=$$?; \
	go run ./cmd/matrix -require "$(if $(BROKER),$(filter $(BROKERS),$(BROKER)),mem file ferry $(BROKERS))" && exit $$tested

# Run Watermill's own suite through the bridge; see docs/watermill.md.
watermill:
	FERRY_WATERMILL="$(or $(BROKER),all)" go test -count=1 -timeout 40m -run 'TestSuite|TestReconnect' ./watermill

# Run the workload under faults; see docs/chaos.md. CHAOS=short is the run for CI.
CHAOS ?= full
CHAOSFLAGS ?=
CHAOS_full := -parallel 1
CHAOS_short := -seed 1 -rounds 1 -messages 5000 -rate 1000 -parallel 6 -recovery 1m
CHAOS_BACKENDS_short := file ferry kafka rabbitmq rocketmq activemq

chaos:
	@$(if $(CHAOS_$(CHAOS)),,$(error CHAOS is "$(CHAOS)", want full or short))
	@set -e; bin=$$(mktemp -d); trap 'rm -rf $$bin' EXIT; \
	go -C .. build -o $$bin ./cmd/ferry; go build -o $$bin ./cmd/chaos; \
	$$bin/chaos -ferry $$bin/ferry $(CHAOS_$(CHAOS)) $(CHAOSFLAGS) $(or $(BROKER),$(CHAOS_BACKENDS_$(CHAOS)))
