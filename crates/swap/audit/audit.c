/* The library that mpiexec names in LD_AUDIT: see rtld-audit(7). It answers the loader's search for an MPI library
 * with ours, and stops a program that we cannot serve.
 *
 * An auditor gets its own copy of each library that it needs, in every process, so this one needs none. It has no hook
 * for bindings or calls, so from glibc 2.35 on the loader leaves those alone. An older one profiles every lazily bound
 * call for any auditor, so there mpiexec sets LD_BIND_NOW. The loader's lock covers all its state. */
#define _GNU_SOURCE
#include <limits.h>

#include "bare.h"
#include "object.h"

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define WAY_OUT "; rebuild it with Skein MPI, or run it with its own MPI's launcher"

/* Each name that programs ask for, and our library of that ABI. Any other library in our folder keeps its name. */
static const char *const ALIASES[][2] = {
    {"libmpich.so.12", "libmpi.so.12"}, /* Debian's MPICH */
    {"libmpi.so.0", "libmpi.so.12"},    /* MVAPICH */
};

/* How the names start that a program expects from its MPI library. */
static const char *const MPI_PREFIXES[] = {"MPI_", "PMPI_", "MPIX_", "PMPIX_", "MPIR_", "MPII_",
                                           "ompi_", "ompix_", "OMPI_", "I_MPI", "mpi_", "pmpi_", "mpix_", "pmpix_"};

static const char *program = "the program";
/* Our lib folder with its last slash, and then room for a name. */
static char path[PATH_MAX], *name_in_path;

/* Our library, once it is loaded. If that was at start-up, it shadows any MPI library that comes later. */
static const Object *served;
static bool has_started, shadows;
/* The objects that need an MPI library and have not been checked yet. The loader itself deals with any beyond these. */
static const Object *unchecked[256];
static size_t unchecked_count;

__attribute__((constructor)) static void find_folder(int argc, char **argv, char **environment)
{
    if (argc > 0)
        program = argv[0];
    for (; environment && *environment; environment++) {
        const char *list = after(*environment, "LD_AUDIT=");
        while (list && *list) {
            char *end = path;
            for (; *list && *list != ':'; list++)
                if (end < path + sizeof path - 1)
                    *end++ = *list;
            *end = 0;
            list += *list == ':';
            if (equal(base_name(path), "libskein-swap.so")) {
                name_in_path = path + (base_name(path) - path);
                return;
            }
        }
    }
}

static const char *file_of(const Object *object) { return *object->l_name ? object->l_name : program; }

/* Puts the path of our library for a file name in `path`. The name must have a version, since that tells the ABI;
 * whatever follows the major version is ignored. */
static bool choose(const char *name)
{
    const char *version = NULL;
    for (const char *place = name; *place && !version; place++)
        version = after(place, ".so.");
    if (!version || !after(name, "libmpi") || version - name > NAME_MAX)
        return false;
    while (*version >= '0' && *version <= '9')
        version++;
    char *end = name_in_path + (version - name) + 1;
    append(name_in_path, end < path + sizeof path ? end : path + sizeof path, name);
    for (size_t i = 0; i < COUNT(ALIASES); i++)
        if (equal(name_in_path, ALIASES[i][0]))
            append(name_in_path, path + sizeof path, ALIASES[i][1]);
    return exists(path);
}

static bool is_missing(const char *name, const Object *first)
{
    bool is_mpi = false;
    for (size_t i = 0; i < COUNT(MPI_PREFIXES); i++)
        is_mpi |= after(name, MPI_PREFIXES[i]) != NULL;
    if (!is_mpi || defines(served, name))
        return false;
    for (const Object *each = first; each; each = each->l_next)
        if (defines(each, name))
            return false;
    return true;
}

/* The first MPI symbol that the object cannot do without, and that nothing defines. */
static const char *find_missing(const Object *object, const Object *first)
{
    const ElfW(Sym) *symbols = table(object, DT_SYMTAB);
    for (uint32_t i = 1, count = symbol_count(object); i < count; i++)
        if (symbols[i].st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbols[i].st_info) != STB_WEAK &&
            is_missing(string(object, symbols[i].st_name), first))
            return string(object, symbols[i].st_name);
    return NULL;
}

/* Whether the object is linked to a library whose name starts so. */
static bool needs(const Object *object, const char *start)
{
    for (const ElfW(Dyn) *each = object->l_ld; each && each->d_tag != DT_NULL; each++)
        if (each->d_tag == DT_NEEDED && after(base_name(string(object, each->d_un.d_val)), start))
            return true;
    return false;
}

static bool has_all_it_needs(const Object *object, const Object *first)
{
    for (const ElfW(Dyn) *each = object->l_ld; each->d_tag != DT_NULL; each++) {
        if (each->d_tag != DT_NEEDED)
            continue;
        const char *name = base_name(string(object, each->d_un.d_val));
        const Object *found = first;
        name = choose(name) ? name_in_path : name;
        while (found && !equal(soname(found), name))
            found = found->l_next;
        if (!found)
            return false;
    }
    return true;
}

/* Looks for MPI symbols that nothing defines, which the loader would report only at their first call. An object that
 * binds at once must be checked before the loader gets to it, so each is checked as soon as its libraries are there. */
static void check_imports(bool all_are_loaded)
{
    if (!served || !unchecked_count)
        return;
    const Object *first = served;
    while (first->l_prev)
        first = first->l_prev;
    for (size_t i = unchecked_count; i-- > 0;) {
        const Object *object = unchecked[i];
        if (!all_are_loaded && !has_all_it_needs(object, first))
            continue;
        const char *missing = find_missing(object, first);
        if (missing)
            stop(file_of(object), " needs the symbol ", missing, ", which ", served->l_name, " does not have" WAY_OUT,
                 NULL);
        unchecked[i] = unchecked[--unchecked_count];
    }
}

EXPORT unsigned la_version(unsigned newest)
{
    return !name_in_path ? 0 : newest < LAV_CURRENT ? newest : LAV_CURRENT;
}

/* Whether the name means "the MPI library" rather than an ABI. Programs open that again to make its symbols global,
 * and for Open MPI they try the names of its old releases too. */
static bool is_any_mpi(const char *name, const Object *asker)
{
    return equal(name, "libmpi.so") || (equal(name, "libmpi.so.0") && !needs(asker, name));
}

/* The loader calls this with the name that was asked for, and then with each path that it tries. */
EXPORT char *la_objsearch(const char *file, uintptr_t *cookie, unsigned stage)
{
    (void)stage;
    static char resolved[PATH_MAX];
    const char *name = base_name(file);
    if (!after(name, "libmpi"))
        return (char *)file;
    if (served && name == file && is_any_mpi(name, (const Object *)*cookie))
        return served->l_name;
    /* `libmpi.so` could be any ABI, but the file that it leads to tells. */
    if (choose(name) || (name != file && resolve(file, resolved, sizeof resolved) && choose(base_name(resolved))))
        return path;
    return (char *)file;
}

EXPORT unsigned la_objopen(Object *object, Lmid_t namespace, uintptr_t *cookie)
{
    (void)cookie;
    if (namespace != LM_ID_BASE)
        return 0;
    const char *name = soname(object);
    /* MPItrampoline has the functions of an MPI library, but passes them on to one that it opens. */
    if (after(name, "libmpi") && !after(name, "libmpitrampoline") && defines(object, "PMPI_Init")) {
        if (defines(object, "skein_mpi_version")) {
            served = served ? served : object;
            shadows |= !has_started;
        } else if (!shadows) {
            *name_in_path = 0;
            stop(program, " needs ", object->l_name, ", another MPI library, which Skein MPI in ", path,
                 " does not serve" WAY_OUT, NULL);
        }
    }
    if (needs(object, "libmpi") && unchecked_count < COUNT(unchecked))
        unchecked[unchecked_count++] = object;
    check_imports(false);
    return 0;
}

EXPORT void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void)cookie;
    if (activity != LA_ACT_CONSISTENT)
        return;
    has_started = true;
    check_imports(true);
}

/* A cookie is the object's address unless the auditor changes it. */
EXPORT unsigned la_objclose(uintptr_t *cookie)
{
    if ((uintptr_t)served == *cookie)
        served = NULL;
    for (size_t i = unchecked_count; i-- > 0;)
        if ((uintptr_t)unchecked[i] == *cookie)
            unchecked[i] = unchecked[--unchecked_count];
    return 0;
}
