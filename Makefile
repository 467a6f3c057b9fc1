# Skein MPI. `make help` lists the targets.

PROFILE ?= release
PREFIX ?= /usr/local
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

# Paths reach the shell through the environment, so that they may hold any character.
export PREFIX DESTDIR CARGO_TARGET_DIR
BUILT = "$$CARGO_TARGET_DIR/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))"
STAGE = build/stage

.PHONY: stage compile install clean help

stage: compile ## Build, and lay out an installation in build/stage (PROFILE=dev builds faster)
	@wrappers/install $(BUILT) $(STAGE)

compile:
	$(CARGO) build --profile $(PROFILE) --workspace

install: compile ## Install a movable tree into PREFIX, under DESTDIR if that is set
	wrappers/install $(BUILT) "$$DESTDIR$$PREFIX"

clean: ## Remove what was built in this checkout
	rm -rf build
	$(CARGO) clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12
