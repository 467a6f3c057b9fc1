/* Spawned ranks get their arguments, folder and parent, talk to it, and may spawn in turn. */
// run: 1
// run: 3
// run: 1 SKEIN_PORTS=loopback SKEIN_PRETEND_NODES=2
// run: 2 SKEIN_CMA=off
// run: 2 SKEIN_MEMORY_BY_SOCKET=on
#include "traffic.h"
#include <unistd.h>

static char *const AWKWARD = "two words, $HOME, 100%41";

static int appnum(void)
{
    int *value, is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &value, &is_set);
    return is_set ? *value : -1;
}

static void parent(char *program)
{
    int rank, size, counts[] = {1, 2}, codes[] = {-1, -1, -1};
    char size_text[16], *path = realpath(program, NULL);
    MPI_Comm children;
    MPI_Info hints[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    sprintf(size_text, "%d", size);
    char *commands[] = {path, path}, *first[] = {size_text, NULL}, *second[] = {size_text, AWKWARD, NULL};
    char **arguments[] = {first, second};
    MPI_Info_create(&hints[1]);
    MPI_Info_set(hints[1], "wdir", "/");

    /* Only the root's arguments count. */
    if (rank == size - 1)
        MPI_Comm_spawn_multiple(2, commands, arguments, counts, hints, rank, MPI_COMM_WORLD, &children, codes);
    else
        MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, size - 1, MPI_COMM_WORLD, &children, codes);
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(codes[i], MPI_SUCCESS);
    check_traffic(children, 3);
    MPI_Comm_disconnect(&children);
    CHECK(children == MPI_COMM_NULL);
    MPI_Info_free(&hints[1]);
    free(path);
}

static void child(int argc, char **argv, MPI_Comm parents)
{
    int rank, length;
    char text[4096];
    MPI_Comm again, grandchildren;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK_EQUAL(appnum(), rank > 0);
    CHECK_EQUAL(argc, rank > 0 ? 3 : 2);
    CHECK(rank == 0 || strcmp(argv[2], AWKWARD) == 0);
    CHECK_EQUAL(strcmp(getcwd(text, sizeof text), "/") == 0, rank > 0);
    MPI_Comm_get_name(parents, text, &length);
    CHECK(strcmp(text, "MPI_COMM_PARENT") == 0);
    MPI_Comm_get_parent(&again);
    CHECK(again == parents);

    check_traffic(parents, atoi(argv[1]));
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &grandchildren, MPI_ERRCODES_IGNORE);
    check_traffic(grandchildren, 2);
    MPI_Comm_free(&grandchildren);
    MPI_Comm_disconnect(&parents);
    MPI_Comm_get_parent(&again);
    CHECK(again == MPI_COMM_NULL);
}

int main(int argc, char **argv)
{
    MPI_Comm parents;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parents);
    if (parents == MPI_COMM_NULL) {
        parent(argv[0]);
    } else if (argc > 1) {
        child(argc, argv, parents);
    } else {
        check_traffic(parents, 3);
        MPI_Comm_free(&parents);
        MPI_Comm_get_parent(&parents);
        CHECK(parents == MPI_COMM_NULL);
    }
    MPI_Finalize();
    puts("done");
    return 0;
}
