"""OpenCoarrays' prebuilt tests. Some use MPICH's own Fortran library, which then runs on Skein."""

from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Installation
from harness.runner import Test

_VERSION = "2.10.1"

# The tests, by the number of ranks that they need. Left out are `image_fail*`, which need fault tolerance, and
# `issue-488-multi-dim-cobounds`, which stops on an error in a Fortran `read` of its own, on MPICH too.
_PROGRAMS = {
    2: """
        alloc_comp_get_convert_nums alloc_comp_multidim_shape alloc_comp_send_convert_nums allocate_as_barrier
        allocate_as_barrier_proc async_comp_alloc async_comp_alloc_2 asynchronous_hello_world atomics
        co_broadcast_alloc_mixed co_broadcast_allocatable_components_test co_broadcast_derived_type_test
        co_broadcast_test co_max_test co_min_test co_reduce-factorial co_reduce-factorial-int64
        co_reduce-factorial-int8 co_reduce_res_im co_reduce_string co_reduce_test co_sum_test coarray_burgers_pde
        coarray_distributed_transpose comp_allocated_1 comp_allocated_2 convert-before-put duplicate_syncimages
        get_array get_communicator get_convert_char_array get_convert_nums get_self get_static_array
        get_with_offset_1d get_with_vector_index hello_multiverse image_status_test_1 increment_my_neighbor
        initialize_mpi issue-322-non-coarray-vector-idx-lhs issue-422-send issue-503-multidim-array-broadcast
        issue-503-non-contig-red-ndarray issue-511-incorrect-shape issue-515-mimic-mpi-gatherv
        issue-552-send_by_ref-singleton issue-700-allow-multiple-scalar-dim-array-gets
        issue-762-mpi-crashing-on-exit random_init register register_alloc_comp_1 register_alloc_comp_2
        register_alloc_comp_3 register_alloc_vector register_vector send_array send_convert_char_array
        send_convert_nums send_with_vector_index source-alloc-sync strided_get syncall syncimages syncimages2
        syncimages_status teams_coarray_get teams_coarray_get_by_ref teams_coarray_send teams_coarray_send_by_ref
        teams_coarray_sendget teams_subset whole_get_array
    """,
    3: """
        issue-422-send-get sendget_convert_char_array sendget_convert_nums static_event_post_issue_293
        strided_sendget sync_image_ring_abort_on_stopped_image
    """,
    4: """
        allocatable_p2p_event_post
    """,
    8: """
        issue-493-coindex-slice sync_team team_number
    """,
}


def _run_program(skein: Installation, limit: int, program: str, ranks: int, folder: Path) -> None:
    root = packages.debian(f"opencoarrays-{_VERSION}", {"libcoarrays-mpich-dev": _VERSION})
    path = root / packages.LIBRARIES / f"open-coarrays/mpich/bin/OpenCoarrays-{_VERSION}-tests" / program
    outcome = skein.launch(ranks, [path], folder, limit, skein.swap)
    outcome.require("test passed" in outcome.output.lower(), "it did not print `Test passed`")
    outcome.succeeded()


def tests(skein: Installation, limit: int) -> list[Test]:
    return [
        Test(f"opencoarrays/{program} {ranks}", partial(_run_program, skein, limit, program, ranks))
        for ranks, programs in _PROGRAMS.items()
        for program in programs.split()
    ]
