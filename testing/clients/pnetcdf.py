"""PnetCDF's C tests, from its source, linked to Debian's build of the library, which is for Open MPI."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clients import packages
from harness.jobs import Command, Installation, run
from harness.runner import Test

_VERSION = "1.12.3"
_NAME = f"pnetcdf-{_VERSION}"
_ARCHIVE = f"p/pnetcdf/pnetcdf_{_VERSION}.orig.tar.xz"
_SHA256 = "8f54023ffbbd3c8137e5422b44e32324113d5690f1da0cb7ecd5842c2de850a9"
_COMPILE_SECONDS = 300

# What its `configure` found for Debian's library.
_FLAGS = ["-O0", "-w", "-DHAVE_CONFIG_H", "-DHAVE_STRDUP", "-DHAVE_STRCASECMP", "-DRELAX_COORD_BOUND"]
_M4_FLAGS = ["-DPNETCDF", "-DERANGE_FILL"]

# The programs that take the name of a file to write, by folder, with the ranks that its `make ptest` or `make check` uses.
# Left out are `tst_version`, which makes no file, and `tst_max_var_dims`, which skips itself.
_WRITERS = {
    ("testcases", 4): """
        add_var alignment_test buftype_free check_striping check_type collective_error erange_fill error_precedence
        flexible flexible2 flexible_varm inq_num_vars inq_recsize iput_all_kinds ivarn large_var_cdf5 last_large_var
        mix_collectives modes ncmpi_vars_null_stride noclobber nonblocking null_args one_record put_all_kinds record
        redef1 scalar test_erange test_fillvalue test_vard test_vard_multiple test_vard_rec test_varm tst_def_var_fill
        tst_dimsizes tst_free_comm tst_info tst_vars_fill varn_contig varn_int vectors
    """,
    ("nonblocking", 4): """
        bput_varn column_wise flexible_bput i_varn_indef i_varn_int64 interleaved large_num_reqs mcoll_perf req_all
        test_bput wait_after_indep
    """,
    ("cdf_format", 4): "cdf_type dim_cdf12",
    ("header", 4): "header_consistency",
    ("nc_test", 1): "t_nc tst_atts tst_atts3 tst_misc tst_names tst_nofill tst_norm tst_small",
}
_NC_TEST_SOURCES = "nc_test error util test_get test_put test_iget test_iput test_read test_write"


@dataclass(frozen=True)
class _Job:
    program: str  # with its folder
    ranks: int
    arguments: list[str]


def _source() -> Path:
    return packages.debian_source(_NAME, _ARCHIVE, _SHA256)


def _binaries() -> Path:
    return packages.debian(f"{_NAME}/binaries", dict.fromkeys(["libpnetcdf-dev", "pnetcdf-bin"], _VERSION))


def _build(skein: Installation, name: str, folder: Path) -> None:
    source, binaries = _source(), _binaries()
    directory, program = (source / "test" / name).parent, Path(name).name

    def generate(template: Path, file: str) -> Path:
        command: Command = ["sh", "-c", f'm4 "$@" >{file}', "m4", *_M4_FLAGS, f"-I{source}/m4", template]
        run(command, folder, _COMPILE_SECONDS).succeeded()
        return folder / file

    def c_file(stem: str) -> Path:
        template = directory / f"{stem}.m4"
        return generate(template, f"{stem}.c") if template.exists() else directory / f"{stem}.c"

    if directory.name == "nc_test":
        generate(directory / "tests.h.m4", "tests.h")
    (folder / "config.h").write_text(f'#include "{source}/src/include/nctypes.h"\n')
    files = [c_file(stem) for stem in (_NC_TEST_SOURCES.split() if program == "nc_test" else [program])]
    common = source / "test/common"
    includes = [f"-I{path}" for path in (folder, directory, common, binaries / "usr/include")]
    libraries: Command = [common / "testutils.c", binaries / packages.LIBRARIES / "libpnetcdf.a", "-lm"]
    run([skein.mpicc, *_FLAGS, *includes, *files, *libraries, "-o", program], folder, _COMPILE_SECONDS).succeeded()


def _run(skein: Installation, limit: int, jobs: list[_Job], folder: Path) -> None:
    (folder / "samples").symlink_to(_source() / "test/cdf_format")
    for job in jobs:
        built = packages.built(_NAME, job.program, skein, _FLAGS + _M4_FLAGS, partial(_build, skein, job.program))
        command: Command = [built / Path(job.program).name, *job.arguments]
        outcome = skein.launch(job.ranks, command, folder, limit, skein.swap).succeeded()
        outcome.require(re.search(r"-- pass$", outcome.output, re.MULTILINE), "it did not print `pass`")
    for written in folder.glob("*.nc*"):
        run([_binaries() / "usr/bin/ncvalidator", "-q", written], folder, limit).succeeded()


def tests(skein: Installation, limit: int) -> list[Test]:
    sequences = [
        *([_Job("nc_test/nc_test", 1, [*version, "-d", "."])] for version in ([], ["-2"], ["-5"])),
        *(
            [_Job(f"{folder}/{program}", ranks, ["out.nc"])]
            for (folder, ranks), programs in _WRITERS.items()
            for program in programs.split()
        ),
        [_Job("C/pres_temp_4D_wr", 4, ["out.nc"]), _Job("C/pres_temp_4D_rd", 4, ["out.nc"])],
        [_Job("cdf_format/test_inq_format", 4, ["samples"])],
        [_Job("cdf_format/tst_open_cdf5", 1, ["samples/bad_begin.nc5"])],
        [_Job("cdf_format/tst_corrupt", 1, ["samples"])],
    ]
    return [
        Test(
            " ".join([f"pnetcdf/{jobs[0].program}", str(jobs[0].ranks), *jobs[0].arguments]),
            partial(_run, skein, limit, jobs),
        )
        for jobs in sequences
    ]
