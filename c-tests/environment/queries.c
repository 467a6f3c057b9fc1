/* Versions, thread levels, the clock, the ABI's description, and conversions of handles and statuses. */
// run: 1
#include "check.h"

int main(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length, flag, level, yes = 0, no = 1;
    MPI_Info info;

    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Get_library_version(text, &length);
    CHECK(strstr(text, "Skein MPI"));
#ifdef MPICH
    CHECK(strstr(text, "MPICH Version: " MPICH_VERSION) == text);
#endif
    CHECK_EQUAL(length, strlen(text));
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
#else
    CHECK(major == -1 && minor == -1);
#endif

    MPI_Initialized(&flag);
    CHECK(!flag);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Query_thread(&flag);
    CHECK(level >= MPI_THREAD_SERIALIZED && flag == level);
    MPI_Is_thread_main(&flag);
    CHECK(flag);

    double before = MPI_Wtime();
    CHECK(MPI_Wtime() >= before && MPI_Wtick() > 0);

    MPI_Abi_get_info(&info);
    MPI_Info_get(info, "mpi_count_size", 9, text, &flag);
    CHECK(flag && atoi(text) == sizeof(MPI_Count));
    MPI_Info_set(info, "mpi_integer_size", "8");
    CHECK_CLASS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info fortran_info;
    MPI_Abi_get_fortran_info(&fortran_info);
    CHECK(fortran_info == MPI_INFO_NULL);
    MPI_Info_set(info, "mpi_integer_size", "4");
    CHECK_CLASS(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    CHECK_CLASS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Abi_get_fortran_info(&fortran_info);
    MPI_Info_get(fortran_info, "mpi_integer_size", 9, text, &flag);
    CHECK(flag && atoi(text) == sizeof(int));
    MPI_Info_free(&fortran_info);
    CHECK(MPI_Info_fromint(MPI_Info_toint(info)) == info);
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &flag);
    CHECK(flag && yes == 1 && no == 0);

    MPI_Status status = {0}, copy;
    MPI_Count count, large = ((MPI_Count)5 << 32) + 3;
    MPI_Status_set_tag(&status, 7);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements_c(&status, MPI_INT, large);
#ifdef MPI_ABI_VERSION
    copy = status;
#else
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Status_c2f(&status, fortran);
    CHECK_EQUAL(fortran[MPI_F_TAG], 7);
    MPI_Status_f2c(fortran, &copy);
#endif
    MPI_Get_count_c(&copy, MPI_INT, &count);
    MPI_Get_count(&copy, MPI_INT, &length);
    MPI_Test_cancelled(&copy, &flag);
    CHECK(count == large && length == MPI_UNDEFINED && flag);

    MPI_Finalize();
    MPI_Initialized(&flag);
    MPI_Finalized(&level);
    CHECK(flag && level);
    return 0;
}
