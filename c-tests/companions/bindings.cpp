// Callbacks and exceptions through a vendor's own C++ library. mpich.sh runs it with MPICH's, and testing/clients with
// Open MPI's.
#include <mpi.h>

#include <cassert>
#include <cstring>

static void add(const void *input, void *inout, int count, const MPI::Datatype &datatype)
{
    assert(count == 1 && datatype == MPI::INT);
    *static_cast<int *>(inout) += *static_cast<const int *>(input);
}

static void throw_code(MPI::Comm &comm, int *code, ...)
{
    assert(comm == MPI::COMM_WORLD);
    throw *code;
}

static int count_deletion(MPI::Comm &, int, void *value, void *)
{
    ++*static_cast<int *>(value);
    return MPI_SUCCESS;
}

static int copy_on_grid(const MPI::Comm &comm, int, void *, void *value, void *copy, bool &flag)
{
    *static_cast<void **>(copy) = value;
    flag = comm.Get_size() == 2 && comm.Get_topology() == MPI::CART;
    return MPI_SUCCESS;
}

int main()
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, one = 1, total = 0, deletions = 0, caught = 0;
    MPI::Intracomm &world = MPI::COMM_WORLD;

    MPI::Init();
    MPI_Get_library_version(version, &length);
    assert(std::strstr(version, "Skein"));

    MPI::Op op;
    op.Init(add, true);
    world.Allreduce(&one, &total, 1, MPI::INT, op);
    assert(total == 2);

    int keyval = MPI::Comm::Create_keyval(MPI::Comm::NULL_COPY_FN, count_deletion, nullptr);
    world.Set_attr(keyval, &deletions);
    world.Delete_attr(keyval);
    assert(deletions == 1);

    const int two = 2;
    const bool periodic = false;
    MPI::Cartcomm grid = world.Create_cart(1, &two, &periodic, false);
    grid.Set_attr(MPI::Comm::Create_keyval(copy_on_grid, count_deletion, nullptr), &deletions);
    grid.Dup().Free();
    grid.Free();
    assert(deletions == 3);

    world.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        world.Send(&one, 1, MPI::INT, 9, 0);
    } catch (MPI::Exception &exception) {
        caught += exception.Get_error_class() == MPI_ERR_RANK;
    }
#if defined(OPEN_MPI) && !OMPI_HAVE_CXX_EXCEPTION_SUPPORT
    caught += MPI::mpi_errno == MPI_ERR_RANK;
#endif

    // This one unwinds through the library.
    world.Set_errhandler(MPI::Comm::Create_errhandler(throw_code));
    try {
        MPI_Send(&one, 1, MPI_INT, 0, -5, MPI_COMM_WORLD);
    } catch (int code) {
        caught += MPI::Get_error_class(code) == MPI_ERR_TAG;
    }
    assert(caught == 2);
    MPI::Finalize();
}
