#!/bin/sh
# Ends what a node has started, where there is no control group to tell.

# Prints each living process's id, parent and session.
list_processes() {
    cat /proc/[0-9]*/stat 2>/dev/null |
        awk '{ id = $1 } sub(/^[0-9]+ \(.*\) /, "") && $1 != "Z" { print id, $2, $4 }'
}

# sessions_with NAME=VALUE: those of the processes that have it in their environment, and of their
# descendants. Servers overwrite their environment, and daemons leave their session.
sessions_with() {
    list_processes | awk -v own=$$ \
        -v marked="$(grep -lszxF -e "$1" /proc/[0-9]*/environ | cut -d/ -f3 | tr '\n' ' ')" '
        { parent[$1] = $2; session[$1] = $3 }
        function add(it) {
            if (it && it != session[own] && !(it in found)) { found[it]; is_growing = 1; printf "%s ", it }
        }
        END {
            for (n = split(marked, ids, " "); n; n--) if (ids[n] in session) add(session[ids[n]])
            while (is_growing) {
                is_growing = 0
                for (id in parent) if ((parent[id] in session) && (session[parent[id]] in found)) add(session[id])
            }
        }'
}

members_of() {
    list_processes | awk -v sessions=" $1" 'index(sessions, " " $3 " ") { print $1 }'
}

# end_processes NAME=VALUE [SECONDS]: all of `sessions_with`, which get that long to end by themselves.
# The caller's own session is left. It fails if any of them remains.
# shellcheck disable=SC2046
end_processes() {
    doomed=$(sessions_with "$1")
    [ "$doomed" ] || return 0
    kill -TERM $(members_of "$doomed") 2>/dev/null || true
    have_ended "${2:-10}" || true
    doomed=$doomed$(sessions_with "$1")
    kill -KILL $(members_of "$doomed") 2>/dev/null || true
    have_ended 2 && return
    # What was started with sudo takes no signal from its caller.
    sudo -n kill -KILL $(members_of "$doomed") 2>/dev/null </dev/null || true
    have_ended 2
}

# have_ended SECONDS
have_ended() {
    ticks=$(($1 * 5))
    while [ "$(members_of "$doomed")" ]; do
        [ $((ticks -= 1)) -ge 0 ] || return 1
        sleep 0.2
    done
}
