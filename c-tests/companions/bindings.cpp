// Callbacks and exceptions through MPICH's own C++ library. Run by mpich.sh.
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

    world.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        world.Send(&one, 1, MPI::INT, 9, 0);
    } catch (MPI::Exception &exception) {
        caught += exception.Get_error_class() == MPI_ERR_RANK;
    }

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
