#!/usr/bin/env bash
# Each rank takes one of its nearest cards, and all cards get as many ranks. four_cards.c makes up the cards.
# shellcheck source=c-tests/network/nearest_card.bash
. "$(dirname "$0")/nearest_card.bash"

[[ $(cards 16 "$MPIEXEC") == "$(nearest 16)" ]]
[[ $(cards 4 "$MPIEXEC" --map-by socket) == 1324 ]]
[[ $(cards 4 "$MPIEXEC" --map-by socket --bind-to socket) == 1324 ]]
[[ $(cards 2 mpiexec.mpich) == 14 ]]
[[ $(HWLOC_XMLFILE='' SKEIN_HWLOC=absent.so cards 3 "$MPIEXEC") == 123 ]]
