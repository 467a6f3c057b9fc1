/* Calls the abstract socket that the argument names. It succeeds if the other end hangs up without a word. */
#include "check.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int caller = socket(AF_UNIX, SOCK_STREAM, 0);
    char byte;
    CHECK(argc == 2 && strlen(argv[1]) + 1 < sizeof address.sun_path);
    strcpy(address.sun_path + 1, argv[1]);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(argv[1]);
    CHECK_EQUAL(connect(caller, (struct sockaddr *)&address, length), 0);
    CHECK_EQUAL(read(caller, &byte, 1), 0);
    return 0;
}
