#!/usr/bin/env bash
# As nearest_card.sh, up to a rank on each of 128 cores.
# slow: each rank opens an endpoint
# limit: 900
# shellcheck source=c-tests/network/nearest_card.bash
. "$(dirname "$0")/nearest_card.bash"

for ranks in 32 64 128; do
    [[ $(cards "$ranks" "$MPIEXEC") == "$(nearest "$ranks")" ]]
done
