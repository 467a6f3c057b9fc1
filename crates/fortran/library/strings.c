/* The shells with lists of strings, or with a string whose length is a parameter. */
#include "shell.h"

void SHELL(mpi_info_get_)(MPI_Fint *info, char *key, MPI_Fint *valuelen, char *value, MPI_Fint *flag,
                          MPI_Fint *ierror, text_length key_length, text_length value_length)
{
    char *c_key = c_word(key, key_length), found[LONGEST_TEXT];
    int most = *valuelen < LONGEST_TEXT ? *valuelen : LONGEST_TEXT - 1;
    int code = CALL(MPI_Info_get)(PMPI_Info_f2c(*info), c_key, most, found, flag);
    if (code == MPI_SUCCESS && *flag)
        store_text(value, value_length, found);
    free(c_key);
    report(ierror, code);
}
ALSO_IN_F08(mpi_info_get)

/* C's room counts the terminator. None at all asks only for the length. */
static int c_room(MPI_Fint room)
{
    return room <= 0 ? room : room < LONGEST_TEXT ? room + 1 : LONGEST_TEXT;
}

static void store_sized(char *place, size_t length, MPI_Fint *room, const char *text, int needed)
{
    if (*room > 0)
        store_text(place, length, text);
    *room = needed - 1;
}

void SHELL(mpi_info_get_string_)(MPI_Fint *info, char *key, MPI_Fint *buflen, char *value, MPI_Fint *flag,
                                 MPI_Fint *ierror, text_length key_length, text_length value_length)
{
    char *c_key = c_word(key, key_length), found[LONGEST_TEXT];
    int room = c_room(*buflen);
    int code = CALL(MPI_Info_get_string)(PMPI_Info_f2c(*info), c_key, &room, found, flag);
    if (code == MPI_SUCCESS && *flag)
        store_sized(value, value_length, buflen, found, room);
    free(c_key);
    report(ierror, code);
}
ALSO_IN_F08(mpi_info_get_string)

void SHELL(mpi_session_get_nth_pset_)(MPI_Fint *session, MPI_Fint *info, MPI_Fint *n, MPI_Fint *pset_len, char *name,
                                      MPI_Fint *ierror, text_length name_length)
{
    char found[LONGEST_TEXT];
    int room = c_room(*pset_len);
    int code = CALL(MPI_Session_get_nth_pset)(PMPI_Session_f2c(*session), PMPI_Info_f2c(*info), *n, &room, found);
    if (code == MPI_SUCCESS)
        store_sized(name, name_length, pset_len, found, room);
    report(ierror, code);
}
ALSO_IN_F08(mpi_session_get_nth_pset)

/* ---- Spawning. The strings mean something only at the root, so nobody else reads them. ---- */

static bool is_root(MPI_Comm comm, int root)
{
    int rank;
    return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

/* The strings before the first blank one, as a list that ends in null. They are `step` bytes apart. */
static char **c_words(const char *first, size_t length, size_t step)
{
    size_t count = 0;
    for (bool blank = false; !blank; count += !blank) {
        char *word = c_word(first + count * step, length);
        blank = !*word;
        free(word);
    }
    char **words = allocate((count + 1) * sizeof *words);
    for (size_t at = 0; at < count; at++)
        words[at] = c_word(first + at * step, length);
    words[count] = NULL;
    return words;
}

static void free_words(char **words)
{
    for (char **word = words; word && *word; word++)
        free(*word);
    free(words);
}

static int *c_errcodes(MPI_Fint *errcodes)
{
    return IS_SENTINEL(errcodes, errcodes_ignore) ? MPI_ERRCODES_IGNORE : errcodes;
}

void SHELL(mpi_comm_spawn_)(char *command, char *argv, MPI_Fint *maxprocs, MPI_Fint *info, MPI_Fint *root,
                            MPI_Fint *comm, MPI_Fint *intercomm, MPI_Fint *errcodes, MPI_Fint *ierror,
                            text_length command_length, text_length argv_length)
{
    MPI_Comm parents = PMPI_Comm_f2c(*comm), made = MPI_COMM_NULL;
    bool reads = is_root(parents, *root);
    char *c_command = c_word(command, reads ? command_length : 0);
    char **c_argv = reads && !IS_SENTINEL(argv, argv_null) ? c_words(argv, argv_length, argv_length) : MPI_ARGV_NULL;
    int code = CALL(MPI_Comm_spawn)(c_command, c_argv, *maxprocs, PMPI_Info_f2c(*info), *root, parents, &made,
                                    c_errcodes(errcodes));
    free(c_command);
    free_words(c_argv);
    *intercomm = PMPI_Comm_c2f(made);
    report(ierror, code);
}
ALSO_IN_F08(mpi_comm_spawn)

void SHELL(mpi_comm_spawn_multiple_)(MPI_Fint *count, char *commands, char *argvs, MPI_Fint *maxprocs, MPI_Fint *infos,
                                     MPI_Fint *root, MPI_Fint *comm, MPI_Fint *intercomm, MPI_Fint *errcodes,
                                     MPI_Fint *ierror, text_length command_length, text_length argv_length)
{
    MPI_Comm parents = PMPI_Comm_f2c(*comm), made = MPI_COMM_NULL;
    int known = is_root(parents, *root) && *count > 0 ? *count : 0;
    bool has_argvs = !IS_SENTINEL(argvs, argvs_null);
    char **c_commands = allocate(known * sizeof *c_commands), ***c_argvs = allocate(known * sizeof *c_argvs);
    for (int at = 0; at < known; at++) {
        c_commands[at] = c_word(commands + at * command_length, command_length);
        /* A command's arguments are a row of the array. */
        c_argvs[at] = has_argvs ? c_words(argvs + at * argv_length, argv_length, known * argv_length) : NULL;
    }
    TAKE_HANDLES(MPI_Info, Info, infos, known);
    int code = CALL(MPI_Comm_spawn_multiple)(*count, c_commands, has_argvs ? c_argvs : MPI_ARGVS_NULL, maxprocs,
                                             c_infos, *root, parents, &made, c_errcodes(errcodes));
    DROP_HANDLES(infos);
    for (int at = 0; at < known; at++) {
        free(c_commands[at]);
        free_words(c_argvs[at]);
    }
    free(c_commands);
    free(c_argvs);
    *intercomm = PMPI_Comm_c2f(made);
    report(ierror, code);
}
ALSO_IN_F08(mpi_comm_spawn_multiple)
