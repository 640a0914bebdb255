#!/bin/sh
# Says what is wrong with the volumes, the container or `start`, or else runs the command that
# follows `--`. Before that come each volume's name and mount.

root=${REMUDA_ROOT-}

fail() {
    printf '%s\n' "$*"
    exit 1
}

# Prints how `start` last ended, if its last two runs failed within ten minutes each, and no later
# one has outlasted them well. systemd forgets a run at the next, but its journal does not.
# shellcheck disable=SC2016
CRASHES='
/^\[/ { at = substr($0, 2) + 0 }
/Scheduled restart job/ { is_automatic = 1 }
/: Started / {
    if (!is_automatic || is_running) failures = 0
    is_automatic = 0; is_running = 1; began = at
}
/Main process exited/ { how = $0; sub(/.*code=/, "", how) }
/Deactivated successfully|: Succeeded/ { failures = 0 }
/Failed with result/ { is_running = 0; lasted = at - began; failures = lasted < 600 ? failures + 1 : 0 }
END { if (failures > 1 && (!is_running || now - began < 2 * lasted + 5)) print how }'

# Sets `how`, such as `exited, status=7/n/a` or `killed, status=9/KILL`.
find_crashes() {
    set -- journalctl -q -b -n 40 -o short-monotonic _PID=1 UNIT=remuda-start.service
    [ "$(id -u)" = 0 ] || set -- sudo -n "$@"
    journal=$("$@" 2>/dev/null </dev/null)
    read -r now _ <"$root/proc/uptime"
    how=$(printf '%s\n' "$journal" | awk -v "now=$now" "$CRASHES")
    [ "$journal" ] || [ "$state" != auto-restart ] || [ "$code" = 0 ] || how=status=$code
}

check_start() {
    if [ -e "$root/var/lib/remuda/service" ]; then
        how=$("$root/var/lib/remuda/service" check </dev/null)
        [ ! "$how" ] || fail "$how"
        return
    fi
    state='' code=0 restarts=0
    for fact in $(systemctl show -p SubState -p ExecMainStatus -p NRestarts remuda-start.service); do
        case $fact in
        SubState=*) state=${fact#*=} ;;
        ExecMainStatus=*) code=${fact#*=} ;;
        NRestarts=*) restarts=${fact#*=} ;;
        esac
    done
    case $state in dead | failed) fail "\`start\` has been stopped" ;; esac
    how=''
    [ "$restarts" = 0 ] || find_crashes
    # After one failure, the next run tells whether it keeps failing.
    if [ ! "$how" ] && [ "$state" = auto-restart ] && [ "$code" != 0 ] && [ ! "${1-}" ]; then
        sleep 3
        check_start again
        return
    fi
    code=${how##*status=}
    case $how in
    '') ;;
    killed* | dumped*) fail "\`start\` keeps failing: it was ended by SIG${code#*/}" ;;
    *) fail "\`start\` keeps failing: it exited with status ${code%%/*}" ;;
    esac
}

while [ "$1" != -- ]; do
    device=$(findmnt -fnvo SOURCE -d backward --mountpoint "$root$2") ||
        fail "volume \`$1\` is not mounted at $2"
    # A network's filesystem has no device, and a container does not see its host's.
    [ "${device#/dev/}" = "$device" ] || [ -e "$device" ] || [ -e "$root/etc/remuda/image-env" ] ||
        fail "the device of volume \`$1\` is gone"
    shift 2
done
shift
if [ -e "$root/etc/remuda/enter" ]; then
    said=$("$root/etc/remuda/enter" /bin/sh -c : 2>&1 </dev/null) || fail "the container does not run: $said"
fi
[ ! -e "$root/var/lib/cloud/instance/remuda/start.done" ] || check_start
exec "$@"
