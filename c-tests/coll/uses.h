/* Reads the MPI_T counters of Skein's algorithm choices. */
#ifndef USES_H
#define USES_H

#include "check.h"

/* How often this rank has run a collective by an algorithm. */
static inline unsigned long long uses(const char *collective, const char *algorithm)
{
    char name[128];
    int provided, index, count;
    unsigned long long value;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    snprintf(name, sizeof name, "coll_%s_%s", collective, algorithm);
    CHECK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    MPI_T_pvar_handle_free(session, &handle);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return value;
}

#endif
