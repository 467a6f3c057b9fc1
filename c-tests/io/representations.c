/* Files in external32 and in a user's representation, and the hints in use. MPICH has no users' conversions. */
// run: 2
// run: 2 SKEIN_IO_AGGREGATION=on
#include "check.h"

#include <sys/stat.h>

static int rank;

/* Gives rank 0 the even elements of the file and rank 1 the odd ones. */
static void interleave(MPI_File file, MPI_Datatype etype, const char *datarep)
{
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, (int[]){2}, (int[]){1}, &rank, MPI_ORDER_C, etype, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 0, etype, filetype, datarep, MPI_INFO_NULL);
    MPI_Type_free(&filetype);
}

static void check_bytes(MPI_File file, const char *expected, int length)
{
    char bytes[64];
    MPI_Status status;
    int count;
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, bytes, sizeof bytes, MPI_BYTE, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(count == length && memcmp(bytes, expected, length) == 0);
}

static void external32(MPI_File file)
{
    long out[] = {1 + rank, -1 - rank}, in[3] = {0};
    char datarep[MPI_MAX_DATAREP_STRING];
    MPI_Datatype etype, filetype;
    MPI_Offset disp;
    MPI_Aint extent;
    MPI_Status status;
    int count;
    interleave(file, MPI_LONG, "external32");
    MPI_File_get_type_extent(file, MPI_LONG, &extent);
    MPI_File_get_byte_offset(file, 1, &disp);
    CHECK(extent == 4 && disp == 8 + 4 * rank);
    MPI_File_get_view(file, &disp, &etype, &filetype, datarep);
    CHECK(disp == 0 && etype == MPI_LONG && strcmp(datarep, "external32") == 0);
    MPI_Type_free(&filetype);

    MPI_File_write_all(file, out, 2, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, in, 3, MPI_LONG, &status);
    MPI_Get_count(&status, MPI_LONG, &count);
    CHECK(count == 2 && in[0] == out[0] && in[1] == out[1] && in[2] == 0);
    check_bytes(file, "\0\0\0\1\0\0\0\2\377\377\377\377\377\377\377\376", 16);
}

/* Ints from 0 to 9 as one digit each. */
static int write_digits(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *zero)
{
    for (int at = 0; at < count; at++) {
        int number = ((int *)user)[position + at];
        if (type != MPI_INT || number > 9)
            return MPI_ERR_OTHER;
        ((char *)file)[at] = *(char *)zero + number;
    }
    return MPI_SUCCESS;
}

static int read_digits(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *zero)
{
    CHECK(type == MPI_INT);
    for (int at = 0; at < count; at++)
        ((int *)user)[position + at] = ((char *)file)[at] - *(char *)zero;
    return MPI_SUCCESS;
}

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *zero)
{
    CHECK(type == MPI_INT && *(char *)zero == '0');
    *extent = 1;
    return MPI_SUCCESS;
}

static void registered(MPI_File file)
{
    static char zero = '0';
    int out[] = {rank, 4 + rank, 8 + rank}, in[4] = {0}, count;
    MPI_Status status;
    MPI_Register_datarep("digits", read_digits, write_digits, one_byte, &zero);
    MPI_File_set_size(file, 0);
    interleave(file, MPI_INT, "digits");
    MPI_File_write_all(file, out, 3, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, in, 4, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 3 && memcmp(in, out, sizeof out) == 0);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_File_write_all(file, (int[]){10}, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
    CHECK_ERROR(MPI_Register_datarep("digits", NULL, NULL, one_byte, &zero), MPI_ERR_DUP_DATAREP, "digits");
    check_bytes(file, "014589", 6);
}

static void check_hints(MPI_File file)
{
    char value[MPI_MAX_INFO_VAL + 1];
    struct stat facts;
    MPI_Info used;
    int found;
    MPI_File_get_info(file, &used);
    MPI_Info_get(used, "cb_nodes", MPI_MAX_INFO_VAL, value, &found);
    CHECK(found && strcmp(value, "2") == 0);
    MPI_Info_get(used, "striping_factor", MPI_MAX_INFO_VAL, value, &found);
    CHECK(!found);
    MPI_Info_free(&used);
    CHECK(stat("converted.dat", &facts) == 0 && (facts.st_mode & 0777) == 0600);
}

int main(void)
{
    MPI_File file;
    MPI_Info info;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "100");
    MPI_Info_set(info, "striping_factor", "4");
    MPI_Info_set(info, "file_perm", "0600");
    MPI_File_open(MPI_COMM_WORLD, "converted.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_Info_free(&info);
    check_hints(file);
    external32(file);
    registered(file);
    MPI_File_close(&file);
    return MPI_Finalize();
}
