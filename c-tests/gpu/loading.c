/* The driver is found whenever the program loads it, and is never loaded or initialised for it. Watching for it keeps no
 * plugin of the program's loaded. With `early` a plugin comes before MPI_Init, and with `stays` one outlasts the rest. */
#include "driver.h"

#define PLUGIN "./plugin.so"

static int pass(void *from)
{
    int value = 0;
    MPI_Sendrecv(from, 1, MPI_INT, 0, 0, &value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return value;
}

int main(int argc, char **argv)
{
    int value = 7;
    CHECK(argc == 2);
    void *plugin = strcmp(argv[1], "early") ? NULL : dlopen(PLUGIN, RTLD_NOW);
    MPI_Init(NULL, NULL);
    for (int turn = 0; turn < 3; turn++, plugin = NULL) {
        CHECK(plugin || (plugin = dlopen(PLUGIN, RTLD_NOW)));
        CHECK_EQUAL(pass(&value), 7);
        CHECK(!dlerror());
        CHECK_EQUAL(dlclose(plugin), 0);
        CHECK(!dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD));
    }
    if (!strcmp(argv[1], "stays"))
        CHECK(dlopen(PLUGIN, RTLD_NOW) && pass(&value) == 7);
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));

    load_driver();
    CHECK_EQUAL(pass(&value), 7);
    CHECK_EQUAL(DRIVER_CALLS("cu"), DRIVER_CALLS("cuPointerGetAttributes"));
    if (getenv("SKEIN_GPU")) {
        CHECK_EQUAL(DRIVER_CALLS("cu"), 0);
    } else {
        start_driver(1);
        CHECK_EQUAL(pass(block_of(IN_DEVICE, &value, sizeof value).start), 7);
    }
    return MPI_Finalize();
}
