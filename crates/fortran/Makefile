# Builds the Fortran bindings into build/fortran. The top Makefile runs it, from the project's root.

OUT = build/fortran
LIBRARY = crates/fortran/library
CFLAGS ?= -O2
FLAGS = $(CFLAGS) -Wall -Wextra -fPIC -fvisibility=hidden -Iinclude -I$(LIBRARY)
HEADERS = $(wildcard include/*.h $(LIBRARY)/*.h)

# Files of shells are compiled a second time, as NAME.p.o, for the profiling names.
twice = $(foreach name,$1,$(name).o $(name).p.o)
CLASSIC = $(call twice,shells attributes callbacks removed strings) convert.o predefined.o
F08 = $(call twice,shells_f08) section.o copy.o skein_mpi_types.o

$(OUT)/openmpi/%: FLAGS += -DSKEIN_OPENMPI_ABI
# ISO_Fortran_binding.h belongs to the Fortran compiler.
$(OUT)/mpich/section.o: FLAGS += -idirafter "$$($(FC) -print-file-name=include)"
# The generated shells only pass arguments on, and are most of the compiling.
$(addprefix $(OUT)/%/,$(call twice,shells shells_f08)): CFLAGS += -O1

.PHONY: mpich openmpi sources-mpich sources-openmpi
.SECONDARY:
.DELETE_ON_ERROR:

mpich: $(addprefix $(OUT)/mpich/,libskeinfort.so.1 mpi.mod mpi_f08.mod)
openmpi: $(OUT)/openmpi/libmpi_mpifh.so.40

# The generator leaves unchanged files as they are, so this is a step of its own, ahead of the others.
sources-mpich:
	@mkdir -p $(OUT)/mpich
	@$(CC) -dM -E include/mpi-ext.h -o $(OUT)/mpich/macros
	@"$$GENERATOR" src/table mpich $(OUT)/mpich $(OUT)/mpich/macros
sources-openmpi:
	@mkdir -p $(OUT)/openmpi
	@"$$GENERATOR" src/table openmpi $(OUT)/openmpi

define compile
$(OUT)/$1/%.o: $2/%.c $(HEADERS)
	$$(CC) $$(FLAGS) -c $$< -o $$@
$(OUT)/$1/%.p.o: $2/%.c $(HEADERS)
	$$(CC) $$(FLAGS) -DPROFILING -c $$< -o $$@
endef
$(foreach flavor,mpich openmpi,$(foreach folder,$(LIBRARY) $(OUT)/$(flavor),$(eval $(call compile,$(flavor),$(folder)))))

$(OUT)/mpich/skein_mpi_types.o: $(OUT)/mpich/skein_mpi_types.f90
	$(FC) -O2 -fPIC -J$(@D) -c $< -o $@

$(OUT)/mpich/%.mod: $(OUT)/mpich/%.f90 $(OUT)/mpich/skein_mpi_types.o
	$(FC) -ffree-line-length-none -fsyntax-only -J$(@D) $< && touch $@

# An empty library stands for the C one, to give its name alone. So a change to the engine rebuilds nothing here.
$(OUT)/mpich/libmpi.so.12 $(OUT)/openmpi/libmpi.so.40:
	$(CC) -shared -Wl,-soname,$(@F) -x c /dev/null -o $@

# The C library may keep callbacks into these, so they are never unloaded.
LINK = $(CC) $(LDFLAGS) -shared -pthread -Wl,-soname,$(@F),-rpath,'$$ORIGIN',--enable-new-dtags,-z,nodelete,--no-as-needed

$(OUT)/mpich/libskeinfort.so.1: $(addprefix $(OUT)/mpich/,$(CLASSIC) $(F08) libmpi.so.12)
	$(LINK) $^ -o $@

$(OUT)/openmpi/libmpi_mpifh.so.40: $(addprefix $(OUT)/openmpi/,$(CLASSIC) libmpi.so.40)
	$(LINK) $^ -o $@
