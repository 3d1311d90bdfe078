# Each target first installs the Debian packages that it needs and that are missing.
export PATH := $(PATH):$(HOME)/.cargo/bin

# HiGHS takes minutes to compile. Through ccache that is paid once, not once for each profile.
export CMAKE_C_COMPILER_LAUNCHER := ccache
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

REGCERT := $(abspath $(or $(CARGO_TARGET_DIR),target))/release/regcert
DEMO := target/demo
ALLOCATOR ?= basic
PREFIX ?= $(HOME)/.local
FUZZ_SECONDS ?= 60

.PHONY: help build install demo test lint dist package fuzz bench-commands

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build target/release/regcert
	@scripts/setup build
	cargo build --locked --release

install: build ## Install regcert, its man pages and its completions under PREFIX
	scripts/install $(REGCERT) $(DESTDIR)$(PREFIX)

demo: build ## Build Lua through regcert, print the proof summary and run a Lua program
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	benches/corpus/corpus.py build lua --from-source --out $(DEMO) --compiler "$(REGCERT) compile \
	  --quiet --allocator $(ALLOCATOR) --json $(DEMO)/records.jsonl --certificates $(DEMO)/certificates clang-22" >/dev/null
	$(REGCERT) report $(DEMO)/records.jsonl
	$(DEMO)/lua/lua benches/corpus/workloads/workload.lua

test: ## Run the tests
	@scripts/setup test
	cargo test --locked --workspace
	$(MAKE) test-wasm

lint: ## Check formats and run the linters
	@scripts/setup lint
	scripts/lint

dist: ## Build and check the release archive, in target/dist
	@scripts/setup build
	scripts/dist

package: ## Check that each library crate builds from its package
	@scripts/setup build
	cargo package --locked --workspace --exclude regcert-testkit --exclude regcert-checks \
	  --exclude regcert-cranelift-bench --exclude regcert-differential

fuzz: build ## Fuzz each reader for FUZZ_SECONDS
	fuzz/run $(REGCERT) $(FUZZ_SECONDS)

bench-commands: build ## Time start-up, each command, and a million instructions
	benches/commands.py $(REGCERT)

WASM := bridges/cranelift
WASM_SET ?= tuning
WASM_TARGET ?= x86_64

.PHONY: build-wasm test-wasm check-wasm bench-wasm count-wasm

build-wasm: ## Build bridges/cranelift/wasm/target/release/regcert-wasm
	@scripts/setup build
	$(WASM)/scripts/regcert-wasm --version

# Unoptimised, since the tests take seconds and optimising Wasmtime takes minutes.
test-wasm: ## Run the tests that need Wasmtime
	@scripts/setup build
	$(WASM)/shim/unpack
	cargo test --config profile.dev.debug=false --no-default-features --manifest-path $(WASM)/wasm/Cargo.toml

check-wasm: ## Prove the Wasm corpus on three targets, and run SQLite on each allocator
	@scripts/setup wasm
	for target in x86_64 aarch64 riscv64; do \
	  $(WASM)/scripts/corpus $(WASM_SET) | xargs -d '\n' $(WASM)/scripts/regcert-wasm validate \
	    --target $$target --allocator ion,fastalloc || exit; \
	done
	$(WASM)/scripts/workload fastalloc simple basic linear-scan ssa-scan flow

bench-wasm: ## Time the allocators and provers beside regalloc2's
	@scripts/setup wasm
	$(WASM)/scripts/bench $(WASM_SET) $(WASM_TARGET)

count-wasm: ## Count what SQLite executes under Wasmtime, with flow and with Ion
	@scripts/setup wasm
	$(WASM)/scripts/workload --count flow

.PHONY: corpus-certify corpus-allocators corpus-firmware bench-compile
MATRIX = benches/corpus/matrix.py $(REGCERT)
OURS ?= simple,basic,linear-scan,ssa-scan,flow

corpus-certify: build ## Certify LLVM's allocation of the corpus on three targets at four levels
	@scripts/setup test
	$(MATRIX) tuning --levels O0,O2,O3,Os
	$(MATRIX) held-out --levels O0,O2,O3,Os

.PHONY: corpus-mutants check-equations check-partial-writes
corpus-mutants: build ## Change LLVM's allocations before export, and run those that are proved
	@scripts/setup test
	benches/corpus/mutants.py $(REGCERT) lua
	benches/corpus/mutants.py $(REGCERT) firmware --targets cortex-m4,riscv32 --rounds 25

check-equations: ## Compare the table of x86 equations with LLVM's own
	@scripts/setup test
	spec/tools/x86_table.sh | diff - spec/src/equation/x86.txt

check-partial-writes: ## Make the tables of partial writes again, and compare them
	@scripts/setup test
	for architecture in x86_64 aarch64; do \
	  spec/tools/partial_writes/generate.py $$architecture | diff - bridges/llvm/src/target/$$architecture.txt || exit; \
	done

corpus-allocators: build ## Build and run the corpus with each allocator on three targets
	@scripts/setup test
	$(MATRIX) tuning --allocators $(OURS),llvm-basic,llvm-greedy

.PHONY: corpus-images corpus-itself campaign-firmware
CORES := cortex-m4,cortex-m0,cortex-r5,riscv32,powerpc

corpus-firmware: build ## Certify the freestanding corpus on five cores, and run it on our allocations
	@scripts/setup test
	$(MATRIX) freestanding --targets $(CORES) --levels O2,Os,Oz
	$(MATRIX) freestanding --targets $(CORES) --levels O2,Os,Oz --allocators flow
	$(MATRIX) freestanding --targets cortex-m4,riscv32 --allocators simple,basic,linear-scan,ssa-scan,optimal --time-limit 1

corpus-images: build ## Audit linked images of Lua and of the firmware, with and without LTO
	@scripts/setup test
	benches/corpus/images.py $(REGCERT) lua --ways separate,lld,mold,full,thin
	benches/corpus/images.py $(REGCERT) firmware --targets cortex-m4,riscv32 --levels Oz

corpus-itself: ## Certify regcert's own release build, and compare it with a plain one
	@scripts/setup rustc
	benches/corpus/itself.py

SMALL := target/captures/small

# With no time for proofs, each of rustc's functions is saved as a reproducer.
campaign-firmware: build ## Try both provers on mutants for Cortex-M4, RV32 and rustc
	@scripts/setup test
	rm -rf $(SMALL) && mkdir -p $(SMALL)
	for core in cortex-m4 riscv32; do \
	  $(REGCERT) capture -o $(SMALL)/$$core.ra $$(benches/corpus/corpus.py bitcode firmware --target $$core) || exit; \
	done
	$(REGCERT) compile --time-limit 0 --allow-undecided --reproducers $(SMALL)/rustc \
	  rustc --edition=2024 -O -Clto benches/corpus/workloads/rust_main.rs -o $(SMALL)/program 2>$(SMALL)/log
	$(REGCERT) capture -o $(SMALL)/rustc.ra $(SMALL)/rustc
	for input in $(SMALL)/*.ra; do \
	  $(CHECKS) campaign -- $$input --mutants 8000 && \
	  $(CHECKS) campaign -- $$input --mutants 2000 --largest 1000 --spilling || exit; \
	done

bench-compile: build ## Time proofs beside clang, llc and greedy on SQLite
	benches/corpus/overhead.py $(REGCERT)

.PHONY: gap-study test-slurm

gap-study: build ## Compare every allocator with the optimum on both corpora, in papers/gap-study.md
	@scripts/setup test wasm
	benches/study/gap.sh $(REGCERT)

test-slurm: build ## Try the job-array recipe on a private one-node Slurm, as root
	@scripts/setup slurm
	benches/study/one-node.sh $(REGCERT)

.PHONY: bench-allocators
bench-allocators: build ## Set the classic allocators beside LLVM's in cost and speed
	benches/corpus/allocators.py $(REGCERT) lua,zlib,sqlite

.PHONY: kernel-mutants trusted-base

kernel-mutants: ## Check that the kernel's tests notice each change to its code
	command -v cargo-mutants >/dev/null || cargo install --locked cargo-mutants
	CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="prlimit --cpu=10 --core=0" cargo mutants --package regcert-kernel --output target

trusted-base: ## Count the lines that each kind of proof trusts
	@scripts/trusted-base

.PHONY: campaign bench-scaling bench-passes
PROFILE ?= release
CHECKS = cargo run --locked --profile $(PROFILE) --package regcert-checks --bin
CAPTURES = $(foreach target,x86_64 aarch64 riscv64,target/captures/$(target).ra)

target/captures/%.ra:
	@scripts/setup test
	cargo run --locked --profile $(PROFILE) -- capture -o $@ $$(benches/corpus/corpus.py bitcode lua,zlib --target $*)

campaign: $(CAPTURES) ## Try both provers on 100,000 mutants of LLVM's allocations
	for seed in 0 1 2 3; do $(CHECKS) campaign -- $^ --mutants 22000 --largest 100 --seed $$seed || exit; done
	$(CHECKS) campaign -- $^ --mutants 12000 --largest 400 --spilling

bench-scaling: ## Measure time and memory on functions of one size and of ten times that
	@scripts/setup build
	$(CHECKS) scaling

bench-passes: target/captures/x86_64.ra ## Measure what the region passes save
	$(CHECKS) savings -- $^

.PHONY: differential
DIFFERENTIAL ?=

differential: build ## Build and run 2,000 generated programs on every target with every allocator
	@scripts/setup test rustc
	cargo run --locked --package regcert-differential -- $(REGCERT) $(DIFFERENTIAL)

.PHONY: bench-flow

bench-flow: build ## Measure flow against greedy: speed, costs and executed instructions
	@scripts/setup wasm
	benches/corpus/versus.py $(REGCERT) tuning --count
	benches/corpus/versus.py $(REGCERT) held-out --count
