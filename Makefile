# Local runs and tests never look for real AWS credentials.
export AWS_EC2_METADATA_DISABLED ?= true
export CGO_ENABLED := 0
# Binaries then name no folder of the machine that built them.
export GOFLAGS += -trimpath

.PHONY: build run test race lint bench compare soak fuzz

# A Go module of its own, which ./... leaves out.
COMPARISON := internal/perf/nats

build:
	go build -o bin/waypost ./cmd/waypost

run: build
	bin/waypost serve

test:
	go test ./...

# The packages whose goroutines share memory. The detector needs cgo, and so a C compiler.
RACE ?= ./shared/base/budget ./shared/base/edkey ./shared/core/... ./shared/store/sqlite ./shared/store/dynamo ./shared/anp/did ./shared/socket/... \
	./shared/mailbox/... ./shared/client ./shared/embedded/... ./shared/bridge/...
race:
	CGO_ENABLED=1 go test -race $(RACE)

lint:
	go build ./...
	go vet ./...
	golangci-lint run ./...
	cd $(COMPARISON) && golangci-lint run ./...

# The figures in docs/performance.md. Those of internal/perf make a fixed number of requests.
bench:
	go test -p 1 -run '^$$' -bench . -timeout 0 $$(go list ./... | grep -v internal/perf)
	go test -run '^$$' -bench . -benchtime 1x -timeout 0 ./internal/perf

# The embedded server beside NATS JetStream.
compare: build
	go -C $(COMPARISON) run . -waypost $(CURDIR)/bin/waypost

SOAK ?= 30m
soak:
	go test -v -count 1 -run Soak -timeout 0 ./internal/perf -soak $(SOAK)

# Each fuzz target in turn.
FUZZTIME ?= 10m
fuzz:
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | while IFS=': ' read -r file _ target; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s || exit 1; \
	done

include $(wildcard */*.mk)
