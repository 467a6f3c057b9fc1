/* What a program learns when it asks for GPU support. The answers do not depend on a driver. The argument is what
 * MPI_COMM_WORLD should list as its kinds of memory. MPICH has other lists. */
// run: 1 mpi,system,cuda
// run: 1 SKEIN_MEMORY_ALLOC_KINDS=cuda:device,rocm,system mpi,system,cuda,cuda:device
// run: 1 SKEIN_MEMORY_ALLOC_KINDS=cuda:device SKEIN_GPU=off mpi,system
#include "check.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#define KEY "mpi_memory_alloc_kinds"

static void check_kinds(MPI_Info *info, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, found;
    MPI_Info_get_string(*info, KEY, &length, value, &found);
    if (!found || strcmp(value, expected))
        FAIL("the kinds are %s, not %s", found ? value : "missing", expected);
    MPI_Info_free(info);
}

static void check_objects(MPI_Comm comm, const char *expected)
{
    MPI_Info info;
    MPI_Win win;
    MPI_File file;
    MPI_Comm_get_info(comm, &info), check_kinds(&info, expected);
    MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
    MPI_Win_get_info(win, &info), check_kinds(&info, expected);
    MPI_Win_free(&win);
    MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_get_info(file, &info), check_kinds(&info, expected);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    CHECK(argc == 2);
    int has_cuda = strstr(argv[1], "cuda") != NULL;
    MPI_Init(NULL, NULL);
#if defined MPICH || defined OPEN_MPI
    CHECK_EQUAL(MPIX_Query_cuda_support(), has_cuda);
#endif
#ifdef MPICH
    for (int type = MPIX_GPU_SUPPORT_CUDA, answer; type <= MPIX_GPU_SUPPORT_HIP; type++) {
        MPIX_GPU_query_support(type, &answer);
        CHECK_EQUAL(answer, has_cuda && type == MPIX_GPU_SUPPORT_CUDA);
    }
#endif
    check_objects(MPI_COMM_WORLD, argv[1]);

    const char *granted = has_cuda ? "mpi,system,cuda,cuda:managed:Host,mpi:alloc_mem" : "mpi,system,mpi:alloc_mem";
    MPI_Info_create(&info);
    MPI_Info_set(info, KEY, "cuda:managed:Host, level_zero:device,cuda:texture,\tmpi:alloc_mem,,mpi");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info), check_kinds(&info, granted);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_objects(comm, granted);
    MPI_Comm_free(&comm), MPI_Group_free(&group), MPI_Session_finalize(&session);
    return MPI_Finalize();
}
