# Builds the Fortran bindings into build/fortran. The top Makefile runs it, from the project's root.

OUT = build/fortran
LIBRARY = crates/fortran/library
CFLAGS ?= -O2
FLAGS = $(CFLAGS) -Wall -Wextra -fPIC -fvisibility=hidden -Iinclude -I$(LIBRARY)
HEADERS = $(wildcard include/*.h $(LIBRARY)/*.h)

# Files of shells are compiled a second time, as NAME.p.o, for the profiling names.
twice = $(foreach name,$1,$(name).o $(name).p.o)
COMMON = $(call twice,shells shells_f08 attributes callbacks removed strings) convert.o predefined.o section.o copy.o
objects = $(addprefix $(OUT)/$1/,$(COMMON) $(if $(filter openmpi,$1),$(call twice,sizeof)))

$(OUT)/openmpi/% sources-openmpi: FLAGS += -DSKEIN_OPENMPI_ABI
# The generated shells only pass arguments on, and are most of the compiling.
$(addprefix $(OUT)/%/,$(call twice,shells shells_f08)): CFLAGS += -O1

.PHONY: mpich openmpi sources-mpich sources-openmpi
.SECONDARY:
.DELETE_ON_ERROR:

mpich: $(OUT)/mpich/libskeinfort.so.1
openmpi: $(OUT)/openmpi/libmpi_mpifh.so.40

# The generator leaves unchanged files as they are, so this is a step of its own, ahead of the others.
sources-mpich sources-openmpi: sources-%:
	@mkdir -p $(OUT)/$*
	@$(CC) $(FLAGS) -dM -E include/mpi-ext.h -o $(OUT)/$*/macros
	@"$$GENERATOR" . $* $(OUT)/$* $(OUT)/$*/macros
	@cp -p $(LIBRARY)/intrinsic.inc $(OUT)/$*

define compile
$(OUT)/$1/%.o: $2/%.c $(HEADERS)
	$$(CC) $$(FLAGS) -c $$< -o $$@
$(OUT)/$1/%.p.o: $2/%.c $(HEADERS)
	$$(CC) $$(FLAGS) -DPROFILING -c $$< -o $$@
endef
$(foreach flavor,mpich openmpi,$(foreach folder,$(LIBRARY) $(OUT)/$(flavor),$(eval $(call compile,$(flavor),$(folder)))))

$(OUT)/mpich/aliases.ld: $(call objects,mpich)
$(OUT)/openmpi/aliases.ld: $(call objects,openmpi)
$(OUT)/%/aliases.ld: crates/fortran/aliases
	$< $* $(filter %.o,$^) >$@

# With gfortran the modules are built at once, and the library holds their code. The file `compiler` names it if so.
$(OUT)/%/modules/types.o: packaging/modules.bash $(OUT)/compiler $(addprefix $(OUT)/%/,types.f90 classic.f90 f08.f90 intrinsic.inc)
	rm -rf $(@D)
	mkdir $(@D)
	bash -c '. $<; build_modules "$$@"' - $(OUT)/$* $(@D) on $(FC)
module_code = $(if $(file <$(OUT)/compiler),$(OUT)/$1/modules/types.o)

# An empty library stands for the C one, to give its name alone. So a change to the engine rebuilds nothing here.
$(OUT)/mpich/libmpi.so.12 $(OUT)/openmpi/libmpi.so.40:
	$(CC) -shared -Wl,-soname,$(@F) -x c /dev/null -o $@

# The C library may keep callbacks into these, so they are never unloaded.
define link
$(OUT)/$1/$2: $(call objects,$1) $(call module_code,$1) $(addprefix $(OUT)/$1/,aliases.ld $3) $(OUT)/compiler
	$$(CC) $$(LDFLAGS) -shared -pthread -Wl,-soname,$2,-rpath,'$$$$ORIGIN',--enable-new-dtags,-z,nodelete,--no-as-needed \
		$$(filter-out %/compiler,$$^) -o $$@
endef
$(eval $(call link,mpich,libskeinfort.so.1,libmpi.so.12))
$(eval $(call link,openmpi,libmpi_mpifh.so.40,libmpi.so.40))
