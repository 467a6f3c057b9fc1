! The library knows these by their addresses.
      integer MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC
      integer MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
      integer MPI_ERRCODES_IGNORE(1)
      character MPI_ARGV_NULL(1), MPI_ARGVS_NULL(1, 1)
      common /skein_bottom/ MPI_BOTTOM
      common /skein_in_place/ MPI_IN_PLACE
      common /skein_buffer_automatic/ MPI_BUFFER_AUTOMATIC
      common /skein_unweighted/ MPI_UNWEIGHTED
      common /skein_weights_empty/ MPI_WEIGHTS_EMPTY
      common /skein_errcodes_ignore/ MPI_ERRCODES_IGNORE
      common /skein_argv_null/ MPI_ARGV_NULL
      common /skein_argvs_null/ MPI_ARGVS_NULL
      common /skein_status_ignore/ MPI_STATUS_IGNORE
      common /skein_statuses_ignore/ MPI_STATUSES_IGNORE
