# BROKER=kafka (or several names, quoted) limits a target to those brokers.
BROKER ?=

.PHONY: up down images integration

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
	go run ./cmd/matrix -require "$(filter $(BROKERS),$(or $(BROKER),$(BROKERS)))" && exit $$tested
