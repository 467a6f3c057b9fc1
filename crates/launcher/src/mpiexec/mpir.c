/* The variables of the MPIR Process Acquisition Interface, version 1.1, by which a debugger that controls mpiexec finds
 * the ranks. They are in C because tools look their types up by name. */

typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

#define MPIR_DEBUG_SPAWNED 1

/* The tool sets it. */
volatile int MPIR_being_debugged = 0;

MPIR_PROCDESC *MPIR_proctable = 0;
int MPIR_proctable_size = 0;
volatile int MPIR_debug_state = 0;

/* These two speak by being there: mpiexec is no rank, and it lets the ranks go itself, attached or not. */
int MPIR_i_am_starter = 0;
int MPIR_partial_attach_ok = 0;

__attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}

int skein_mpir_is_debugged(void)
{
    return MPIR_being_debugged;
}

void skein_mpir_publish(MPIR_PROCDESC *table, int size)
{
    MPIR_proctable = table;
    MPIR_proctable_size = size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
}
