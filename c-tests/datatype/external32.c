/* external32 has the bytes that the standard prescribes. MPICH 5.0.2 crashes on this. */
// run: 1
#include "check.h"

#include <stddef.h>

struct record {
    long narrowed;
    long double wide;
    float complex_parts[2];
    short tail;
};

int main(void)
{
    static const unsigned char expected[30] = {
        0xff, 0xff, 0xff, 0xfe,                            /* -2 */
        0xbf, 0xff, 0x80, [20] = 0x3f, 0x80, 0, 0, 0x40, 0, 0, 0, /* -1.5, then 1 + 2i */
        0x01, 0x02,
    };
    struct record out = {-2, -1.5L, {1, 2}, 0x102}, back = {0};
    int lengths[] = {1, 1, 1, 1};
    MPI_Aint places[] = {offsetof(struct record, narrowed), offsetof(struct record, wide),
                         offsetof(struct record, complex_parts), offsetof(struct record, tail)};
    MPI_Datatype members[] = {MPI_LONG, MPI_LONG_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_SHORT}, record;
    unsigned char packed[sizeof expected];
    MPI_Aint size, position = 0;

    MPI_Init(NULL, NULL);
    MPI_Type_create_struct(4, lengths, places, members, &record);
    MPI_Type_commit(&record);
    MPI_Pack_external_size("external32", 1, record, &size);
    CHECK_EQUAL(size, sizeof expected);
    MPI_Pack_external("external32", &out, 1, record, packed, size, &position);
    CHECK(position == size && memcmp(packed, expected, sizeof expected) == 0);

    position = 0;
    MPI_Unpack_external("external32", packed, size, &position, &back, 1, record);
    CHECK(back.narrowed == -2 && back.wide == -1.5L && back.complex_parts[1] == 2 && back.tail == 0x102);
    MPI_Type_free(&record);
    return MPI_Finalize();
}
