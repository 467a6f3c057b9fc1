/* A tool on the profiling interface: it counts the program's calls, and prints the counts at the end. */
#include <mpi.h>
#include <stdio.h>

static int allreduces, barriers, sends;

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    allreduces++;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buffer, count, type, dest, tag, comm);
}

int MPI_Finalize(void)
{
    int result = PMPI_Finalize();
    printf("%d allreduces, %d barriers, %d sends\n", allreduces, barriers, sends);
    return result;
}
