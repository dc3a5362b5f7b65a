PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# More flags for go test, such as -race or -count=1.
TESTFLAGS ?=
# A prefix with conda-forge's sysroot_linux-64=2.28, for make dist.
SYSROOT ?= /opt/dispatch-test/sysroot
# The version of Slurm for the targets that start a real one: 22.05, 24.11 or 26.05.
SLURM ?= $(or $(DISPATCH_TEST_SLURM),24.11)
DISPATCH_TEST_ROOTS ?= /opt/dispatch-test

# Only make dist uses -trimpath. With it, checkouts share cgo's cached output, which names the folder that it was
# first made in, and the linter fails once that folder is gone.

# go-nvml wraps functions that NVIDIA's header calls deprecated.
export CGO_CFLAGS := $(shell go env CGO_CFLAGS) -Wno-deprecated-declarations

LDFLAGS = -X dispatch-slurm/adapter/internal/cli.version=$(VERSION)
# ./... leaves out testdata.
PACKAGES = ./... ./testdata/cluster/...
SOURCES = adapter fakeslurm launcher templates testdata
SCRIPTS = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' --exclude='*.*' .ci $(SOURCES)) \
	$(shell find $(SOURCES) -name '*.sh' -o -name '*.bash' -o -name '*.sbatch' -path 'testdata/jobs/*')

# $(call only,TAG) is the arguments with which go test runs the tests that a build tag adds, and no others.
# It leaves out fakeslurm's conformance, which is for test-slurm-old.
tagged = $(or $(shell grep -rlE '^//go:build ([^!]*\W)?$(1)\b' --include='*_test.go' $(filter-out fakeslurm,$(SOURCES))),\
	$(error no test has the tag $(1)))
only = -tags $(1) -run '^($(shell sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(call tagged,$(1)) | paste -sd '|'))$$' \
	$(TESTFLAGS) $(addprefix ./,$(sort $(dir $(call tagged,$(1)))))
ON_SLURM = DISPATCH_TEST_SLURM=$(SLURM)

# What runs on 22.05: the fake's conformance, daily use, and the endings that Slurm has since changed.
OLD_TESTS = TestReal|TestStoriesOnRealSlurm|TestDailyUseOnRealSlurm|TestShrinkOnRealSlurm|TestLaunchSavesOnRealSlurmsSignals
OLD_FAULTS = a_worker_node_loses_power,_with_a_spare|the_batch_node_loses_power|a_slow_save_gets_its_grace.*
OLD_PACKAGES = ./fakeslurm/conformance $(addprefix ./adapter/internal/,supervisor run/submit e2e/views cli)

.PHONY: build install test simulate demo lab guest test-slurm test-slurm-old test-nfs bench chaos lint dist clean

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

# These make or start real Slurm, and need root: see docs/testing.md.
lab:
	[ $(SLURM) = 22.05 ] || testdata/cluster/make-rootfs $(SLURM)

guest: lab
	testdata/cluster/lab-guest image $(DISPATCH_TEST_ROOTS)/slurm-$(SLURM)

test-slurm: lab
	$(ON_SLURM) go test -count=1 -parallel 8 -timeout 30m $(call only,slurm)

test-slurm-old:
	DISPATCH_TEST_SLURM=22.05 go test -count=1 -parallel 8 -timeout 30m -tags slurm $(TESTFLAGS) \
		-run '^($(OLD_TESTS))$$|^TestFaultsOnRealSlurm$$/^($(OLD_FAULTS))$$' $(OLD_PACKAGES)

test-nfs: guest
	$(ON_SLURM) go test -count=1 -parallel 3 -timeout 30m $(call only,nfs)

bench: lab
	$(ON_SLURM) go test -v -count=1 -p 1 -timeout 2h $(call only,bench)

chaos: lab
	$(ON_SLURM) DISPATCH_CHAOS_FAULTS='$(FAULTS)' DISPATCH_CHAOS_SEED='$(SEED)' \
		go test -v -count=1 -p 1 -timeout 6h $(call only,chaos)

# The linter's cache is this checkout's own. A shared one hands out findings with the paths of another, which may be gone.
lint:
	GOLANGCI_LINT_CACHE='$(CURDIR)/.lint-cache' golangci-lint run --allow-parallel-runners $(PACKAGES)
	go vet -tags slurm,nfs,bench,chaos $(PACKAGES)
	shellcheck $(SCRIPTS)

dist:
	rm -rf dist
	.ci/dist dist '$(VERSION)' '$(SYSROOT)' $(TARGETS)

clean:
	rm -rf bin dist .lint-cache
