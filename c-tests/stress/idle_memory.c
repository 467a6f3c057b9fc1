/* A rank that has met all the others costs at most 4 MiB more proportional set size than a plain C program, `cat`. */
// run: 8
// native: valgrind's own memory would count
#include "check.h"

enum { LIMIT_KIB = 4096, MAX_RANKS = 8 };

/* Reads a process's summary of its memory. */
static long proportional_kib(FILE *summary)
{
    char line[256];
    long kib = 0;
    CHECK(summary);
    while (fgets(line, sizeof line, summary))
        sscanf(line, "Pss: %ld kB", &kib);
    CHECK(kib > 0);
    return kib;
}

int main(void)
{
    int out[MAX_RANKS] = {0}, in[MAX_RANKS];
    long plain = proportional_kib(popen("cat /proc/self/smaps_rollup", "r"));
    MPI_Init(NULL, NULL);
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    long extra = proportional_kib(fopen("/proc/self/smaps_rollup", "r")) - plain;
    MPI_Barrier(MPI_COMM_WORLD);

    printf("%ld KiB above a plain program\n", extra);
    CHECK(extra <= LIMIT_KIB);
    return MPI_Finalize();
}
