/* Shared memory can be read to the end of each mapping, since valgrind's search for leaks crawls where it cannot.
 * With an argument, for a run under valgrind, that also holds after a large window. */
// run: 3
#include "check.h"

#include <unistd.h>

enum { LARGE_BYTES = 20 << 20 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Win window;
    char *base, *end, line[1000];
    MPI_Win_allocate_shared(argc > 1 ? LARGE_BYTES : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);

    int mappings = 0, ends[2];
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps && pipe(ends) == 0);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "/memfd:skein ")) {
            CHECK(sscanf(line, "%*x-%p", (void **)&end) == 1);
            CHECK_EQUAL(write(ends[1], end - 1, 1), 1);
            mappings++;
        }
    fclose(maps);
    CHECK(mappings > 0);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
