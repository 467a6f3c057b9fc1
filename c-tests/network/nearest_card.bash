# shellcheck shell=bash
# A pretend host of 128 cores in 8 NUMA nodes, with a card on every second one.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
read -ra flags <<<"$TEST_CFLAGS"
"$MPICC" "$here/../launcher/size.c" -o size
echo 'FABRIC_1.3 { };' >versions
cc "${flags[@]}" -shared -fPIC -Wl,--version-script=versions "$here/four_cards.c" -lfabric -o cards.so
lstopo-no-graphics --input "pack:2 numa:4 l3:2 core:8 pu:1" --of xml | awk '
    /type="NUMANode"/ && nodes++ % 2 == 0 {
        printf "<object type=\"PCIDev\" pci_busid=\"0000:%02d:00.0\" pci_type=\"0207 [15b3:101b] [15b3:0007] 00\"/>\n", ++bus
    } 1' >host.xml
export HWLOC_XMLFILE=$PWD/host.xml SKEIN_LIBFABRIC=$PWD/cards.so SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_REPORT=on
export FI_PROVIDER=tcp SKEIN_TIMEOUT=500 MPIEXEC_TIMEOUT=500

# cards RANKS LAUNCHER [FLAG...]: prints the bus of each rank's card, in the order of the ranks.
cards() {
    "${@:2}" -n "$1" ./size "$1" 2>&1 | tee /dev/stderr |
        sed -nE 's/.*rank ([0-9]+) .* at 0000:0(.):00\.0,.*/\1 \2/p' | sort -n | cut -d' ' -f2 | tr -d '\n'
}

# nearest RANKS: the same as it should be if they divide the cores, with 2 or more on each NUMA node. Those of a node with
# no card take turns at the two of their socket.
nearest() {
    local rank numa
    for ((rank = 0; rank < $1; rank++)); do
        numa=$((rank * 8 / $1))
        echo -n $((1 + (numa % 2 ? 2 * (numa >= 4) + rank % 2 : numa / 2)))
    done
}
