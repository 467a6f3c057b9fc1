/* Error classes, codes and strings: the predefined ones, old ones, and the program's own. */
// run: 1
#include "check.h"

static int last_used_code(void)
{
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &flag);
    CHECK(flag);
    return *value;
}

int main(void)
{
    int own_class, own_code, size;

    CHECK_ERROR(MPI_ERR_TAG, MPI_ERR_TAG, "tag");
    MPI_Add_error_class(&own_class);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(own_class > MPI_ERR_LASTCODE);

    MPI_Add_error_code(own_class, &own_code);
    CHECK_EQUAL(last_used_code(), own_class);
    MPI_Add_error_string(own_code, "out of tea");
    CHECK_ERROR(own_code, own_class, "out of tea");
    CHECK_CLASS(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Add_error_code(own_code, &size), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Remove_error_class(own_class), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Remove_error_code(own_code), MPI_ERR_OTHER);
    CHECK_CLASS(MPI_Remove_error_string(own_code), MPI_SUCCESS);
    CHECK_CLASS(MPI_Remove_error_code(own_code), MPI_SUCCESS);
    CHECK_CLASS(MPI_Remove_error_class(own_class), MPI_SUCCESS);
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
    CHECK_CLASS(MPI_Error_class(-5, &size), MPI_ERR_ARG);

    /* A code keeps its class when its message has been forgotten. */
    int old = MPI_Comm_size(MPI_COMM_NULL, &size);
    for (int i = 0; i < 1000; i++) {
        int code = MPI_Comm_size(MPI_COMM_SELF, NULL);
        CHECK(code > 0 && code <= MPI_ERR_LASTCODE);
        CHECK_ERROR(code, MPI_ERR_ARG, "size is a null pointer");
    }
    CHECK_CLASS(old, MPI_ERR_COMM);
    return MPI_Finalize();
}
