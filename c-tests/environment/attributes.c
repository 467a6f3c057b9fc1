/* Attributes: failing and re-entering callbacks, freed keyvals, predefined ones, and the order at MPI_Finalize. */
// run: 2
#include "check.h"

static char order[8];
static int verdict = MPI_SUCCESS;

static int copy(MPI_Comm comm, int keyval, void *state, void *value, void *copied, int *flag)
{
    (void)comm, (void)keyval, (void)state;
    *(void **)copied = value;
    *flag = 1;
    return verdict;
}

/* Communicates, as libraries do when they clean up. */
static int note(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)keyval, (void)state;
    MPI_Barrier(comm == MPI_COMM_SELF ? MPI_COMM_WORLD : comm);
    if (verdict == MPI_SUCCESS)
        strcat(order, value);
    return verdict;
}

int main(void)
{
    int keyvals[2], freed, flag, *number;
    char *value;
    MPI_Comm comm = MPI_COMM_SELF;

    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &number, &flag);
    CHECK(flag && *number >= 32767);
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, &flag), MPI_ERR_KEYVAL);

    for (int i = 0; i < 2; i++)
        MPI_Comm_create_keyval(copy, note, &keyvals[i], NULL);
    CHECK_CLASS(MPI_Type_set_attr(MPI_INT, keyvals[0], NULL), MPI_ERR_KEYVAL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyvals[0], "w");
    verdict = MPI_ERR_IO;
    CHECK_CLASS(MPI_Comm_dup(MPI_COMM_WORLD, &comm), MPI_ERR_IO);
    CHECK(comm == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Comm_delete_attr(MPI_COMM_WORLD, keyvals[0]), MPI_ERR_IO);
    verdict = MPI_SUCCESS;

    MPI_Comm_set_attr(MPI_COMM_SELF, keyvals[1], "a");
    MPI_Comm_set_attr(MPI_COMM_SELF, keyvals[0], "b");
    freed = keyvals[0];
    MPI_Comm_free_keyval(&keyvals[0]);
    MPI_Comm_free_keyval(&keyvals[1]);
    CHECK(keyvals[0] == MPI_KEYVAL_INVALID);
    MPI_Comm_get_attr(MPI_COMM_WORLD, freed, &value, &flag);
    CHECK(flag && *value == 'w');

    MPI_Finalize();
    CHECK(!strcmp(order, "baw"));
    return 0;
}
