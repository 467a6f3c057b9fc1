/* Stands in for liblustreapi. It appends each creation to the file `calls`, and the last line there gives any file's
 * layout. With LUSTRE_STUB_REFUSES it makes the file and then fails, as the real one does if a server is down. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct layout {
    unsigned long long size;
    int count;
};

int llapi_file_open(const char *name, int flags, int mode, unsigned long long size, int first, int count, int pattern)
{
    int descriptor = open(name, flags, mode);
    if (descriptor < 0)
        return -errno;
    if (getenv("LUSTRE_STUB_REFUSES"))
        return close(descriptor), -EREMOTEIO;
    FILE *calls = fopen("calls", "a");
    fprintf(calls, "%llu %d %d %d %o %s\n", size, count, first, pattern, mode, strrchr(name, '/') + 1);
    fclose(calls);
    return descriptor;
}

struct layout *llapi_layout_get_by_fd(int descriptor, uint32_t flags)
{
    FILE *calls = flags || fcntl(descriptor, F_GETFD) < 0 ? NULL : fopen("calls", "r");
    if (!calls)
        return NULL;
    struct layout *layout = calloc(1, sizeof *layout);
    while (fscanf(calls, "%llu %d %*[^\n]", &layout->size, &layout->count) == 2)
        ;
    fclose(calls);
    return layout;
}

int llapi_layout_stripe_size_get(const struct layout *layout, uint64_t *size)
{
    *size = layout->size;
    return 0;
}

int llapi_layout_stripe_count_get(const struct layout *layout, uint64_t *count)
{
    *count = layout->count;
    return 0;
}

void llapi_layout_free(struct layout *layout)
{
    free(layout);
}
