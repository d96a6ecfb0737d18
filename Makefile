PREFIX ?= /usr/local
ifndef VERSION
VERSION := $(shell scripts/version.sh)
endif

# One set of flags everywhere: every program is static, and each package is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false
export VERSION

.PHONY: help build dev demo install dist test test-short test-race test-long test-install test-live bench lint lint-macos generate baseline clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/ and libexec/, with the node programs for x86 and Arm
	scripts/build.sh .

dev: ## Like build, for this machine's architecture only; enough for the lab
	scripts/build.sh --quick .

demo: dev ## Apply, show and destroy a cluster in the lab; needs no Hetzner account
	scripts/demo.sh

install: build ## Install under PREFIX
	scripts/install.sh "$(DESTDIR)$(PREFIX)"

dist: ## Pack dist/hkctl_VERSION_OS_ARCH.tar.gz for each platform, with checksums
	scripts/dist.sh

test: ## Run every tier of tests that this machine can, and name those that it cannot
	scripts/test.sh

test-short: ## Run the tests that boot no machine
	go test -short ./...

test-race: ## Run the most concurrent packages under the race detector
	scripts/test-race.sh

test-long: test-install ## Run the long scenarios and fault runs as well
	HKCTL_TEST_LONG=1 scripts/test.sh

test-install: ## Run the main job from an install and from an archive of the last commit
	scripts/test-install.sh

test-live: build ## Run the whole life of a cluster at Hetzner; costs money, and asks first
	scripts/test-live.sh

bench: dev ## Measure speed, requests and memory against their targets; BENCH=pattern picks some
	scripts/bench.sh

lint: ## Compile, vet and lint, and check that generated files are current
	scripts/lint.sh

lint-macos: ## Compile and vet every package and test for macOS
	GOOS=darwin GOARCH=arm64 go vet ./...

generate: ## Regenerate the protocol's code, the schema and the generated docs
	"$$(scripts/tool.sh buf)" generate
	go generate ./...

baseline: ## Record the protocol as the one that later changes must not break
	"$$(scripts/tool.sh buf)" build --exclude-source-info -o proto/baseline.binpb

clean: ## Remove what was built; the lab's cache stays
	rm -rf bin libexec dist
