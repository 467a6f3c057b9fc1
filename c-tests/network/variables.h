/* Reads the library's performance variables. MPI_T must be initialised. */
#include "check.h"

/* Starts a counter, which `counted` then reads. */
struct counter {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
};

static inline struct counter count(const char *name, int variable_class)
{
    struct counter counter;
    int index, values;
    CHECK_EQUAL(MPI_T_pvar_get_index(name, variable_class, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&counter.session);
    MPI_T_pvar_handle_alloc(counter.session, index, NULL, &counter.handle, &values);
    MPI_T_pvar_start(counter.session, counter.handle);
    return counter;
}

static inline unsigned long long counted(struct counter counter)
{
    unsigned long long value;
    CHECK_EQUAL(MPI_T_pvar_read(counter.session, counter.handle, &value), MPI_SUCCESS);
    return value;
}
