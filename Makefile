# Skein MPI. `make help` lists the targets.

PROFILE ?= release
# The ABIs to build. MPICH's is always among them.
FLAVORS ?= mpich $(if $(filter dev,$(PROFILE)),,standard openmpi)
PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

# A quick build leaves the Fortran bindings out. FORTRAN=yes or FORTRAN=no decides instead.
ifeq ($(origin FC),default)
FC = gfortran
endif
ifeq ($(FORTRAN),)
FORTRAN := $(if $(filter dev,$(PROFILE)),no,yes)
endif
export FC FORTRAN

# Paths reach the shell through the environment, so that they may hold any character.
export PREFIX DESTDIR CARGO_TARGET_DIR FLAVORS
# CARGO_BUILD_TARGET and CC choose another processor.
BUILT = "$$CARGO_TARGET_DIR/$(CARGO_BUILD_TARGET:%=%/)$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))"
STAGE = build/stage

$(foreach flavor,$(filter-out mpich standard openmpi,$(FLAVORS)),\
	$(error FLAVORS has $(flavor), but the flavors are mpich, standard and openmpi))
FLAVOR_OPTIONS = $(foreach flavor,standard openmpi,\
	$(if $(filter $(flavor),$(FLAVORS)),--features skein-mpi-$(flavor)/enabled,--exclude skein-mpi-$(flavor)))
# The swap's library runs inside the dynamic loader, without a C library.
SWAP_FLAGS = -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -ffreestanding -nostdlib -fno-stack-protector \
	-Wl,-z,defs,-z,noseparate-code

# Barriers, matching and RMA: the part of MPICH's test suite that `make test` runs.
SUITE_SLICE = '^coll/\w*barrier' '^pt2pt/\w*(probe|cancel|any|sendall|sendflood|rqstatus|waittestnull)' \
	'^rma/(req|rput|rget|win_shared|win_flavors|test[1-5]|lockcontention|fetch_and_op_int|compare_and_swap|flush)'
# The folders that `make test-full` also runs as binaries built for Debian's MPICH.
SWAPPED_FOLDERS = '^(attr|comm|datatype|errhan|group|info|init|pt2pt|topo)/'
# The folders that `make test-full` also runs under SKEIN_CHECK.
CHECKED_FOLDERS = '^(comm|datatype|errors|spawn|topo)/'
# The folders that `make test-full` also runs over libfabric, and the part of them that `make test` does.
NETWORK_FOLDERS = '^(pt2pt|coll|comm|rma|io)/'
NETWORK_SLICE = '^pt2pt/(sendall|anyall|probe-unexp|mprobe|sendflood 8|rcancel|bsend1|large_tag|sendrecv[23])' \
	'^coll/(allred2|bcasttest 4|alltoall1|gather2|ibarrier|nonblocking2 4|red_scat_block 4)' '^comm/(cmsplit|ic1|dup) ' \
	'^rma/(test[1-5]|reqops|lockcontention|fetch_and_op_int|flush|linked_list_fop) ' '^io/(rdwrord|i_setviewcur|async) '
NETWORK = --set SKEIN_PRETEND_NODES=2 --set FI_PROVIDER=tcp
STRICT_NETWORK = $(NETWORK) --set "SKEIN_LIBFABRIC=$$PWD/build/strict-fabric.so" --set STRICT_FABRIC_SHUFFLE=1
# Collectives as on a wide node, and on nodes of unequal size: trees over a pretend machine's caches and sockets, on few
# ranks that yield when they wait. c-tests/coll/wide.c checks that these settings take those paths.
TREES = --set SKEIN_COLL_FLAT_RANKS=1 --set SKEIN_COLL_FAN_IN=2 --set SKEIN_COLL_SHARED_AFTER=0 \
	--set SKEIN_COLL_CROWDED=off --set SKEIN_CROWDED=on --set "HWLOC_SYNTHETIC=pack:2 l3:2 core:4 pu:1"
UNEQUAL_NODES = $(TREES) --set SKEIN_PRETEND_NODES=3 --set FI_PROVIDER=tcp
# What `make test-full` and `make test` run in those ways. Two long broadcasts of mixed types take two minutes each.
TREES_LINES = '^coll/(?!bcast.*DOUBLE:8 -count=262144)'
TREES_SLICE = '^coll/(allred[2-6]|allgatherv?2|bcastzerotype|coll[2-7]|exscan|gather2|red_scat_block|scantst|scatter[23v]) '
# The C tests that `make test` also runs on the other two flavors.
FLAVOR_SLICE = '^(datatype|environment|errors|request|tool|topology)/' '^ulfm/deaths.c 6 SKEIN_FAULT_TOLERANCE=on$$'
# The C tests that `make test-full` also runs under valgrind.
VALGRIND_SLICE = '^(environment|topology)/'
# What `make test-arm` runs under qemu: one job of each C test but the longest, some further jobs, and part of MPICH's suite.
ARM = testing/arm/emulate
ARM_ONCE = '^(?!coll/(flood|leaders|model|wide)|comm/(attributes|many)|io/many|pt2pt/flood|random/|spawn/many|stress/(many|over))'
ARM_AGAIN = '^coll/long_blocks.*COPYING' '^coll/model.c 5 ' '^random/programs.c 2 '
ARM_SLICE = '^coll/(allred[2-6]|op(band|land|max|maxloc|min|minloc|prod|sum)|scantst|exscan|ibarrier) ' \
	'^datatype/(pairtype|simple-pack|struct-pack|structpack2|longdouble|unaligned|sizedtypes|tmatchsize)' \
	'^pt2pt/(sendall|anyall|probe-unexp|rcancel|bsend1|large_tag) ' '^comm/(cmsplit|ic1|dup) ' '^io/(rdwrord|external32.*) ' \
	'^rma/(test[1-5]|reqops|lockcontention|fetch_and_op_(char|long_double)|compare_and_swap|win_shared) ' \
	'^spawn/(spawn1|selfconacc) ' '^threads/pt2pt/multisend '
OTHER_FLAVORS = $(filter-out mpich,$(FLAVORS))

BENCH_SCRIPTS = $(addprefix bench/,cluster compare flavors gpus growth imb instructions offsets overlap programs recovery)

TRACKED = git ls-files --cached --others --exclude-standard

VERSION = $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
DIST = skein-mpi-$(VERSION)-$(shell uname -m)-linux

# Each of these first obtains the tools that it lacks, and then makes provided-TARGET with them.
WITH_TOOLS = test test-full lint bench

.PHONY: stage compile fortran run install dist dist-sources test-strict-network test-arm test-gpu test-verbs clean help
.PHONY: $(WITH_TOOLS) $(WITH_TOOLS:%=provided-%)

stage: compile fortran ## Build, and lay out an installation in build/stage (PROFILE=dev or FLAVORS=mpich builds faster)
	@packaging/install $(BUILT) $(STAGE)

compile:
	$(CARGO) build --profile $(PROFILE) --workspace $(strip $(FLAVOR_OPTIONS))
	@$(CC) $(SWAP_FLAGS) crates/swap/audit/audit.c -o $(BUILT)/libskein-swap.so

fortran: compile
	@GENERATOR=$(BUILT)/skein-fortran crates/fortran/build mpich $(filter openmpi,$(FLAVORS))

run: stage ## Run the example, a halo-exchange solver, on 4 ranks
	$(STAGE)/bin/mpicc -O2 examples/halo.c -lm -o build/halo
	$(STAGE)/bin/mpiexec -n 4 build/halo

install: compile fortran ## Install a movable tree into PREFIX, under DESTDIR if that is set
	packaging/install $(BUILT) "$$DESTDIR$$PREFIX"

dist: compile fortran ## Pack a movable tarball and a .deb into build/dist
	rm -rf build/dist/$(DIST)
	packaging/install $(BUILT) build/dist/$(DIST)
	tar -czf build/dist/$(DIST).tar.gz --owner=0 --group=0 -C build/dist $(DIST)
	packaging/deb build/dist/$(DIST) $(VERSION) build/dist

dist-sources: ## Pack the last commit and its crates into build/dist, for a build with no network
	mkdir -p build/dist
	packaging/sources skein-mpi-$(VERSION) build/dist

test: ## Run the unit tests, the C tests and a slice of MPICH's test suite
test-full: ## Run every test: also the slow ones, all of MPICH's suite on every path, and real programs
lint: ## Check the format and the warnings of the Rust, C, shell and Python code, and the links of the manual
bench: ## Time this library beside MPICH, Open MPI, Intel MPI and MVAPICH, into docs/performance.md
$(WITH_TOOLS):
	@testing/harness/provide $@ $(MAKE) --no-print-directory provided-$@

provided-test: stage
	$(CARGO) test --workspace --features skein-models/enabled
	c-tests/run
	for flavor in $(OTHER_FLAVORS); do c-tests/run --flavor $$flavor $(FLAVOR_SLICE) || exit; done
	mpich-testsuite/run $(SUITE_SLICE)
	mpich-testsuite/run $(NETWORK) $(NETWORK_SLICE)
	mpich-testsuite/run $(TREES) $(TREES_SLICE)
	mpich-testsuite/run $(UNEQUAL_NODES) $(TREES_SLICE)
	$(MAKE) test-strict-network
	$(if $(filter release,$(PROFILE)),bench/instructions)

provided-test-full: stage
	$(CARGO) test --workspace --features skein-models/enabled
	$(CARGO) test --workspace --features skein-models/enabled -- --ignored
	rm -f build/results.jsonl
	c-tests/run --record "Our C and Fortran tests" --slow
	c-tests/run --record "Some of them under valgrind" --valgrind $(VALGRIND_SLICE)
	for flavor in $(FLAVORS); do c-tests/run --record "The quick ones with the reference header of the $$flavor ABI" \
		--flavor $$flavor --reference || exit; done
	$(MAKE) test-arm RECORD=yes
	testing/cluster/run --record "Jobs across hosts"
	testing/clients/run --record "Real programs"
	for flavor in $(OTHER_FLAVORS); do testing/clients/run --record "Real programs on the $$flavor ABI" \
		--flavor $$flavor || exit; done
	mpich-testsuite/run --record "MPICH's suite"
	$(if $(filter yes,$(FORTRAN)),mpich-testsuite/run --record "MPICH's suite: Fortran" --fortran)
	mpich-testsuite/run --record "MPICH 4.2.1's suite: what is new or changed" --release 4.2.1 --changed
	mpich-testsuite/run --known
	mpich-testsuite/run --known --swapped $(SWAPPED_FOLDERS)
	$(if $(filter yes,$(FORTRAN)),mpich-testsuite/run --known --fortran)
	mpich-testsuite/run --known --release 4.2.1 --changed
	mpich-testsuite/run --record "MPICH's suite: on two nodes over TCP" $(NETWORK) $(NETWORK_FOLDERS)
	$(MAKE) test-strict-network
	mpich-testsuite/run --record "MPICH's suite: built for MPICH and swapped" --swapped $(SWAPPED_FOLDERS)
	mpich-testsuite/run --record "MPICH's suite: collectives with selection off" --set SKEIN_COLL_SELECTION=off '^(errors/)?coll/'
	mpich-testsuite/run --record "MPICH's suite: collectives as on a wide node" $(TREES) $(TREES_LINES) '^errors/coll/'
	mpich-testsuite/run --record "MPICH's suite: collectives on nodes of unequal size" $(UNEQUAL_NODES) $(TREES_LINES)
	mpich-testsuite/run --record "MPICH's suite: RMA without CMA" --set SKEIN_CMA=off '^(errors/)?rma/'
	mpich-testsuite/run --record "MPICH's suite: RMA by messages" --set SKEIN_RMA_PATH=messages '^(errors/)?rma/'
	mpich-testsuite/run --record "MPICH's suite: under --check" --check $(CHECKED_FOLDERS)
	$(if $(filter release,$(PROFILE)),bench/instructions)
	testing/harness/conformance

test-strict-network:
	bash c-tests/network/strict_fabric.bash build/strict-fabric.so
	mpich-testsuite/run $(STRICT_NETWORK) $(NETWORK_SLICE)
	mpich-testsuite/run $(STRICT_NETWORK) --set SKEIN_RMA_NIC=on '^rma/(test[1-5]|reqops|lockcontention|flush) '

test-arm: ## Build for 64-bit Arm into build/arm, and run C tests and a slice of MPICH's suite under qemu
	$(ARM) $(MAKE) stage STAGE=build/arm PROFILE=dev FLAVORS=mpich FORTRAN=no
	$(ARM) c-tests/run --prefix build/arm $(if $(RECORD),--record "Our C tests on an emulated Arm") --once $(ARM_ONCE)
	$(ARM) c-tests/run --prefix build/arm $(ARM_AGAIN)
	$(ARM) mpich-testsuite/run --prefix build/arm $(if $(RECORD),--record "MPICH's suite: a slice on an emulated Arm") $(ARM_SLICE)

test-gpu: stage ## Run the tests of GPU buffers on this host's CUDA driver, in place of its stand-in
	TEST_GPU=real c-tests/run --slow -j1 '^gpu/'

test-verbs: stage ## Run network tests on the verbs provider, over Soft-RoCE in a virtual machine (TESTS=REGEX chooses)
	testing/verbs/guest testing/verbs/tests "$$TESTS"

provided-lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS=-Dwarnings $(CARGO) doc --workspace --no-deps --document-private-items
	$(CARGO) deny check licenses bans sources
	actionlint
	$(CC) $(SWAP_FLAGS) -Werror -fsyntax-only crates/swap/audit/audit.c
	$(CC) -Wall -Wextra -Werror -fsyntax-only -Iinclude -Ic-tests examples/*.c bench/*.c testing/cluster/*.c \
		$$($(TRACKED) 'c-tests/*.c' ':!c-tests/abi/layout.c')
	for abi in U D; do $(CC) -Wall -Wextra -Werror -fsyntax-only -Iinclude -$${abi}SKEIN_OPENMPI_ABI \
		$$($(TRACKED) 'crates/fortran/*.c') || exit; done
	shellcheck --external-sources --source-path=SCRIPTDIR $$($(TRACKED) | xargs grep -slE '^#(!.*| shellcheck shell=)bash$$')
	ruff format --check
	ruff check
	mypy --strict packaging/wheel_hook.py
	for script in $(BENCH_SCRIPTS) testing/harness/conformance */run testing/*/run; do \
		MYPYPATH=testing:$${script%/*} mypy --strict $$script || exit; done
	mypy --strict testing/harness/links_test.py
	PYTHONPATH=testing python3 -m unittest --quiet harness.links_test
	testing/harness/links.py

provided-bench: stage
	bench/install-peers
	bench/compare --publish --program patterns --seed
	bench/compare --publish --program patterns --seed --distance near --if-offered
	bench/compare --publish --program profiled
	bench/programs --publish
	bench/compare --publish --distance far
	bench/compare --publish --distance near --if-offered
	bench/imb --publish
	bench/offsets --publish
	bench/overlap --publish
	bench/growth --publish
	bench/recovery --publish
	bench/flavors --publish

clean: ## Remove what was built in this checkout
	rm -rf build
	$(CARGO) clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14
