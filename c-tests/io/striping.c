/* striping FILE FACTOR UNIT SERVERS: creates the file with those hints, or opens it if it exists, and writes it together.
 * It must then have stripes on that many servers, or none for 0. Unless OTHER_SYSTEM is set, this program stands in for
 * the C library to say that every file is on Lustre. It also watches where each rank writes. */
#define _GNU_SOURCE
#include "check.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { LUSTRE = 0x0bd00bd0, STRIPE = 1 << 16, RUN = 25, RUNS = 2000, HOLE = 3 * STRIPE + 40 };

static int servers, straddling_writes;
/* A bit for each server that this rank has written to. */
static unsigned written_to;

static int as_lustre(int outcome, struct statfs64 *system)
{
    if (!getenv("OTHER_SYSTEM"))
        system->f_type = LUSTRE;
    return outcome;
}

int statfs64(const char *path, struct statfs64 *system) { return as_lustre(syscall(SYS_statfs, path, system), system); }
int fstatfs64(int file, struct statfs64 *system) { return as_lustre(syscall(SYS_fstatfs, file, system), system); }
int statfs(const char *path, struct statfs *system) { return statfs64(path, (struct statfs64 *)system); }
int fstatfs(int file, struct statfs *system) { return fstatfs64(file, (struct statfs64 *)system); }

ssize_t pwrite(int file, const void *data, size_t len, off_t offset)
{
    straddling_writes += offset / STRIPE != (off_t)(offset + len - 1) / STRIPE;
    written_to |= servers ? 1u << offset / STRIPE % servers : 0;
    return syscall(SYS_pwrite64, file, data, len, offset);
}

static int hint(MPI_File file, const char *key)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int found;
    MPI_Info used;
    MPI_File_get_info(file, &used);
    MPI_Info_get(used, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&used);
    return found ? atoi(value) : 0;
}

int main(int argc, char **argv)
{
    static int data[RUNS * RUN], back[RUNS * RUN];
    int rank, size;
    struct stat facts;
    MPI_Info info;
    MPI_File file;
    MPI_Datatype runs;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    servers = atoi(argv[4]);
    int mode = MPI_MODE_RDWR | MPI_MODE_CREATE | (access(argv[1], F_OK) ? MPI_MODE_EXCL : 0);
    MPI_Info_create(&info);
    MPI_Info_set(info, "striping_factor", argv[2]);
    MPI_Info_set(info, "striping_unit", argv[3]);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_File_open(MPI_COMM_WORLD, argv[1], mode, info, &file);
    CHECK(stat(argv[1], &facts) == 0 && (facts.st_mode & 0777) == 0600);

    MPI_Type_vector(RUNS, RUN, size * RUN, MPI_INT, &runs);
    MPI_Type_commit(&runs);
    MPI_File_set_view(file, HOLE + rank * RUN * sizeof(int), MPI_INT, runs, "native", info);
    CHECK_EQUAL(hint(file, "striping_factor"), servers);
    CHECK_EQUAL(hint(file, "striping_unit"), servers ? STRIPE : 0);
    for (int i = 0; i < RUNS * RUN; i++)
        data[i] = i * size + rank;
    MPI_File_write_at_all(file, 0, data, RUNS * RUN, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, back, RUNS * RUN, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(!memcmp(data, back, sizeof data));
    if (servers) {
        int pairs = __builtin_popcount(written_to);
        MPI_Allreduce(MPI_IN_PLACE, &pairs, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(straddling_writes, 0);
        CHECK_EQUAL(pairs, servers);
    }
    MPI_Type_free(&runs);
    MPI_Info_free(&info);
    MPI_File_close(&file);
    return MPI_Finalize();
}
