PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# More flags for go test, such as -race or -count=1.
TESTFLAGS ?=
# A prefix with conda-forge's sysroot_linux-64=2.28, for make dist.
SYSROOT ?= /opt/dispatch-test/sysroot

export GOFLAGS := $(shell go env GOFLAGS) -trimpath
# go-nvml wraps functions that NVIDIA's header calls deprecated.
export CGO_CFLAGS := $(shell go env CGO_CFLAGS) -Wno-deprecated-declarations

LDFLAGS = -X dispatch-slurm/adapter/internal/cli.version=$(VERSION)
# ./... leaves out testdata.
PACKAGES = ./... ./testdata/cluster/...
SOURCES = adapter fakeslurm launcher templates testdata
SCRIPTS = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' --exclude='*.*' .ci $(SOURCES)) \
	$(shell find $(SOURCES) -name '*.sh' -o -name '*.bash' -o -name '*.sbatch' -path 'testdata/jobs/*')

# $(call only,TAG) is the arguments with which go test runs the tests that a build tag adds, and no others.
tagged = $(or $(shell grep -rlE '^//go:build ([^!]*\W)?$(1)\b' --include='*_test.go' $(SOURCES)),$(error no test has the tag $(1)))
only = -tags $(1) -run '^($(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(call tagged,$(1)) | paste -sd '|'))$$' \
	$(TESTFLAGS) $(addprefix ./,$(sort $(dir $(call tagged,$(1)))))

.PHONY: build install test simulate demo test-slurm test-nfs bench chaos lint dist clean

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./adapter/cmd/dispatch ./fakeslurm/cmd/fakeslurm
	ln -sf dispatch bin/launch

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/dispatch '$(DESTDIR)$(PREFIX)/bin/dispatch'
	ln -sf dispatch '$(DESTDIR)$(PREFIX)/bin/launch'

# The end-to-end tests mostly wait, so more of them run at once than there are cores.
test:
	go test -parallel 8 $(TESTFLAGS) ./...

simulate:
	go test -count=1 -timeout 6h ./adapter/internal/supervisor -run '^TestSimulation$$' -histories $(or $(HISTORIES),1000000) -seed $(or $(SEED),1)

demo: build
	go build -o bin/ ./testdata/cluster/standin
	@testdata/cluster/demo bin docs/examples/demo.yaml

# These start real Slurm, and need root: see docs/testing.md.
test-slurm:
	go test -count=1 -parallel 8 -timeout 30m $(call only,slurm)

test-nfs:
	go test -count=1 -parallel 2 -timeout 30m $(call only,nfs)

bench:
	go test -v -count=1 -p 1 -timeout 2h $(call only,bench)

chaos:
	DISPATCH_CHAOS_FAULTS='$(FAULTS)' DISPATCH_CHAOS_SEED='$(SEED)' go test -v -count=1 -p 1 -timeout 6h $(call only,chaos)

lint:
	golangci-lint run --allow-parallel-runners $(PACKAGES)
	go vet -tags slurm,nfs,bench,chaos $(PACKAGES)
	shellcheck $(SCRIPTS)

dist:
	rm -rf dist
	.ci/dist dist '$(VERSION)' '$(SYSROOT)' $(TARGETS)

clean:
	rm -rf bin dist
