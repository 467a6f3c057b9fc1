repo:
  namespace: skein_mpi
  api: v2.0
