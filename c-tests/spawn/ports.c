/* The two halves of a job meet at a port and through a socket; a port is closed to those without its name. */
// run: 2
// run: 5
// run: 3 SKEIN_PORTS=loopback SKEIN_PRETEND_NODES=2
#include "traffic.h"
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int rank, size, is_server;
static MPI_Comm half;
static char port[MPI_MAX_PORT_NAME];

static int connect_within(const char *name, const char *seconds)
{
    MPI_Comm inter = MPI_COMM_SELF;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "timeout", seconds);
    int code = MPI_Comm_connect(name, hints, 0, half, &inter);
    MPI_Info_free(&hints);
    CHECK(inter == MPI_COMM_NULL);
    return code;
}

/* Calls the TCP socket of a port on the loopback interface many times, to say nothing, too little or nonsense. */
static void stray(void)
{
    static const char nonsense[] = "GET / HTTP/1.1\r\nAccept: anything\r\n\r\n";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    unsigned short number;
    CHECK(sscanf(port, "%*[^/]/%*[^/]/%hu", &number) == 1);
    address.sin_port = htons(number);
    for (size_t caller = 0; caller < 100; caller++) {
        int end = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(connect(end, (struct sockaddr *)&address, sizeof address) == 0);
        CHECK(write(end, nonsense, caller % sizeof nonsense) >= 0);
        if (caller % 10 == 0)
            close(end);
    }
}

/* Neither callers that have given up nor one with the wrong secret get in the way of the next. */
static void meet_at_port(void)
{
    MPI_Comm inter;
    if (!is_server)
        CHECK_ERROR(connect_within(port, "0.05"), MPI_ERR_PORT, "accept");
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_server) {
        MPI_Comm_accept(rank == 0 ? port : NULL, MPI_INFO_NULL, 0, half, &inter);
    } else {
        char forged[MPI_MAX_PORT_NAME], *last = strcpy(forged, port) + strlen(port) - 1;
        *last = *last == '0' ? '1' : '0';
        CHECK_CLASS(connect_within(forged, "60"), MPI_ERR_PORT);
        MPI_Comm_connect(rank == 1 ? port : NULL, MPI_INFO_NULL, 0, half, &inter);
    }
    check_traffic(inter, (size + !is_server) / 2);
    MPI_Comm_disconnect(&inter);
}

static void bad_ports(void)
{
    MPI_Comm inter;
    if (rank == 0) {
        CHECK_CLASS(MPI_Close_port(port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(connect_within(port, "60"), MPI_ERR_PORT, "not open");
    CHECK_ERROR(connect_within("myhost:27", "60"), MPI_ERR_PORT, "myhost:27");
    CHECK_CLASS(connect_within(NULL, "60"), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &inter), MPI_ERR_PORT);
    inter = MPI_COMM_WORLD;
    CHECK_CLASS(MPI_Comm_disconnect(&inter), MPI_ERR_COMM);
}

/* The socket is as quiet afterwards as before. */
static void join(void)
{
    struct sockaddr_un address = {AF_UNIX, "join"};
    int end = socket(AF_UNIX, SOCK_STREAM, 0), listener = end;
    char byte = 'x';
    MPI_Comm inter;
    if (rank == 0)
        CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank > 1)
        return;
    if (rank == 0)
        CHECK((end = accept(listener, NULL, NULL)) >= 0 && unlink("join") == 0);
    else
        CHECK(connect(end, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK_CLASS(MPI_Comm_join(end, &inter), MPI_SUCCESS);
    CHECK(write(end, "y", 1) == 1 && read(end, &byte, 1) == 1 && byte == 'y');
    check_traffic(inter, 1);
    MPI_Comm_disconnect(&inter);
    close(end);
    CHECK_ERROR(MPI_Comm_join(-1, &inter), MPI_ERR_ARG, "fd is -1");
    CHECK_CLASS(MPI_Comm_join(STDOUT_FILENO, &inter), MPI_ERR_ARG);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    is_server = rank % 2 == 0;
    MPI_Comm_split(MPI_COMM_WORLD, is_server, 0, &half);
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 1 && getenv("SKEIN_PORTS"))
        stray();
    meet_at_port();
    bad_ports();
    join();
    MPI_Comm_free(&half);
    MPI_Finalize();
    return 0;
}
