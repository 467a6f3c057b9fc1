/* Each rank prints its pid, and then all reduce until some die. The others shrink, spawn as many, and reduce again. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONG = 100000 };

int main(int argc, char **argv)
{
    static int data[LONG];
    MPI_Comm survivors, bridge, whole;
    int rank, size, left, count = 1;
    char host[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&bridge);
    int is_new = bridge != MPI_COMM_NULL;
    if (!is_new) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        MPI_Barrier(MPI_COMM_WORLD);
        printf("pid %d %d\n", rank, (int)getpid());
        while (MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_INT, MPI_MAX, MPI_COMM_WORLD) == MPI_SUCCESS)
            usleep(10000);
        MPIX_Comm_revoke(MPI_COMM_WORLD);
        MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
        MPI_Comm_set_errhandler(survivors, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_size(survivors, &left);
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, size - left, MPI_INFO_NULL, 0, survivors, &bridge, MPI_ERRCODES_IGNORE);
    }
    MPI_Intercomm_merge(bridge, is_new, &whole);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, whole);
    gethostname(host, sizeof host);
    fprintf(stderr, "%s rank on %s is one of %d\n", is_new ? "a new" : "an old", host, count);
    MPI_Finalize();
    return 0;
}
