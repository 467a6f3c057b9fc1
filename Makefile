# Skein MPI. `make help` lists the targets.

PROFILE ?= release
PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

# Paths reach the shell through the environment, so that they may hold any character.
export PREFIX DESTDIR CARGO_TARGET_DIR
BUILT = "$$CARGO_TARGET_DIR/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))"
STAGE = build/stage

# Barriers, matching and RMA: the part of MPICH's test suite that `make test` runs.
SUITE_SLICE = '^coll/\w*barrier' '^pt2pt/\w*(probe|cancel|any|sendall|sendflood|rqstatus|waittestnull)' \
	'^rma/(req|rput|rget|win_shared|win_flavors|test[1-5]|lockcontention|fetch_and_op_int|compare_and_swap|flush)'
# The folders that `make test-full` also runs as binaries built for Debian's MPICH.
SWAPPED_FOLDERS = '^(attr|comm|datatype|errhan|group|info|init|pt2pt|topo)/'

TRACKED = git ls-files --cached --others --exclude-standard

.PHONY: stage compile run install test test-full lint bench clean help

stage: compile ## Build, and lay out an installation in build/stage (PROFILE=dev builds faster)
	@wrappers/install $(BUILT) $(STAGE)

compile:
	$(CARGO) build --profile $(PROFILE) --workspace

run: stage ## Run the example, a halo-exchange solver, on 4 ranks
	$(STAGE)/bin/mpicc -O2 examples/halo.c -lm -o build/halo
	$(STAGE)/bin/mpiexec -n 4 build/halo

install: compile ## Install a movable tree into PREFIX, under DESTDIR if that is set
	wrappers/install $(BUILT) "$$DESTDIR$$PREFIX"

test: ## Run the unit tests, the C tests and a slice of MPICH's test suite
	@harness/require test
	$(MAKE) stage
	$(CARGO) test --workspace
	c-tests/run
	mpich-testsuite/run $(SUITE_SLICE)

test-full: ## Run every test: also the slow ones, all of MPICH's suite on every path, and real programs
	@harness/require test test-full
	$(MAKE) stage
	$(CARGO) test --workspace
	c-tests/run --slow
	client-tests/run
	mpich-testsuite/run
	mpich-testsuite/run --swapped $(SWAPPED_FOLDERS)
	mpich-testsuite/run --set SKEIN_COLL_SELECTION=off '^(errors/)?coll/'
	mpich-testsuite/run --set SKEIN_CMA=off '^(errors/)?rma/'
	mpich-testsuite/run --set SKEIN_RMA_PATH=messages '^(errors/)?rma/'

lint: ## Check the format and the warnings of the Rust, C, shell and Python code
	@harness/require lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) check --features standard-abi
	$(CC) -Wall -Wextra -Werror -fsyntax-only -Iinclude -Ic-tests examples/*.c bench/*.c \
		$$($(TRACKED) 'c-tests/*.c' ':!c-tests/abi/layout.c')
	shellcheck --external-sources --source-path=SCRIPTDIR $$($(TRACKED) | xargs grep -slE '^#(!.*| shellcheck shell=)bash$$')
	ruff format --check
	ruff check
	for script in bench/compare */run; do MYPYPATH=.:$${script%/*} mypy --strict $$script || exit; done

bench: stage ## Time this library beside MPICH, Open MPI, Intel MPI and MVAPICH
	bench/install-peers
	bench/compare --ours $(STAGE)

clean: ## Remove what was built in this checkout
	rm -rf build
	$(CARGO) clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12
