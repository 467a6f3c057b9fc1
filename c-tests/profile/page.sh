#!/usr/bin/env bash
# Chromium draws every part of the profile, and shows the program's names as text.
# slow: it starts a browser, and 130 ranks
set -euo pipefail

# shellcheck disable=SC2086  # TEST_CFLAGS holds several words.
"$MPICC" $TEST_CFLAGS "$(dirname "$0")/known.c" -o known
flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync "--user-data-dir=$PWD/browser")
[[ $(id -u) != 0 ]] || flags+=(--no-sandbox)

# draw RANKS: leaves the document in the file `drawn`, without the data and the script.
draw() {
    SKEIN_PROFILE=on "$MPIEXEC" -n "$1" ./known '<b id=injected>'
    chromium "${flags[@]}" --enable-logging=stderr --dump-dom "file://$PWD/skein-profile.html" 2>log |
        sed '/<script type="application/,$d' >drawn
    if grep ':CONSOLE' log || grep -E '<(img|b) id="injected"|NaN|undefined' drawn; then
        exit 1
    fi
    grep -qF '<p id="program">./known &lt;b id=injected&gt;</p>' drawn
    grep -qF '<td>&lt;/script&gt;&lt;img id=injected src=x&gt;' drawn
    grep -q '</i>MPI_Sendrecv</td><td>[0-9.]*%</td><td>'$((3 * $1))'</td>' drawn
    grep -q 'aria-label="Messages"' drawn
}

draw 1
draw 4
[[ $(grep -o 'class="cell"' drawn | wc -l) == 8 ]]
grep -q '<td>3 → 0</td><td>3.22 KiB</td><td>5</td>' drawn

draw 130
grep -q 'Each row and column is 2 ranks' drawn
[[ $(grep -o 'class="cell"' drawn | wc -l) == $((3 * 65)) ]]
