# BROKER=kafka (or several names, quoted) limits a target to those brokers.
BROKER ?=

.PHONY: up down images

# Start the brokers on loopback, leave them running and print their URLs.
up:
	@go run ./cmd/brokers up $(BROKER)

# Remove what "up" started, data included.
down:
	@go run ./cmd/brokers down $(BROKER)

# Build the stand-in images that FERRY_IMAGES=standin selects.
images:
	@images/build.sh $(BROKER)
