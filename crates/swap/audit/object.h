/* Reads the dynamic section and the symbols of a loaded object. */
#include <link.h>

typedef struct link_map Object;

static const ElfW(Dyn) *entry(const Object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *each = object->l_ld; each && each->d_tag != DT_NULL; each++)
        if (each->d_tag == tag)
            return each;
    return NULL;
}

/* The loader makes these addresses absolute, except where the section is read-only. */
static const void *table(const Object *object, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *found = entry(object, tag);
    if (!found)
        return NULL;
    return (const void *)(found->d_un.d_ptr + (found->d_un.d_ptr < object->l_addr ? object->l_addr : 0));
}

static const char *string(const Object *object, size_t offset)
{
    return (const char *)table(object, DT_STRTAB) + offset;
}

static const char *soname(const Object *object)
{
    const ElfW(Dyn) *found = entry(object, DT_SONAME);
    return found ? string(object, found->d_un.d_val) : base_name(object->l_name);
}

/* A GNU hash table starts with this, and goes on with a filter, the buckets and the chains. */
typedef struct {
    uint32_t buckets, first_symbol, filter_words, filter_shift;
} GnuHash;

static const uint32_t *buckets(const GnuHash *hash)
{
    return (const uint32_t *)((const ElfW(Addr) *)(hash + 1) + hash->filter_words);
}

static bool ends_chain(const GnuHash *hash, uint32_t symbol)
{
    return buckets(hash)[hash->buckets + symbol - hash->first_symbol] & 1;
}

static uint32_t symbol_count(const Object *object)
{
    const GnuHash *hash = table(object, DT_GNU_HASH);
    if (!hash) {
        const uint32_t *old_hash = table(object, DT_HASH);
        return old_hash ? old_hash[1] : 0;
    }
    uint32_t last = 0;
    for (uint32_t bucket = 0; bucket < hash->buckets; bucket++)
        last = buckets(hash)[bucket] > last ? buckets(hash)[bucket] : last;
    if (last) {
        while (!ends_chain(hash, last))
            last++;
        return last + 1;
    }
    /* An empty table does not count the symbols, but the relocations name those in use. */
    static const ElfW(Sxword) lists[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (int list = 0; list < 2; list++) {
        const ElfW(Rela) *relocations = table(object, lists[list][0]);
        for (size_t i = 0; relocations && i < entry(object, lists[list][1])->d_un.d_val / sizeof *relocations; i++)
            last = ELF64_R_SYM(relocations[i].r_info) > last ? ELF64_R_SYM(relocations[i].r_info) : last;
    }
    return last + 1;
}

static bool defines(const Object *object, const char *name)
{
    const ElfW(Sym) *symbols = table(object, DT_SYMTAB);
    const GnuHash *hash = table(object, DT_GNU_HASH);
    uint32_t first = 1, end;
    if (hash) {
        uint32_t sum = 5381;
        for (const char *letter = name; *letter; letter++)
            sum = sum * 33 + (unsigned char)*letter;
        first = end = hash->buckets ? buckets(hash)[sum % hash->buckets] : 0;
        while (first && !ends_chain(hash, end++))
            continue;
    } else {
        end = symbol_count(object);
    }
    for (uint32_t i = first; i < end; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && equal(string(object, symbols[i].st_name), name))
            return true;
    return false;
}
