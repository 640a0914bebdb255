#!/bin/sh
# Prints a headline, and then the end of the log. It needs root only for an unfinished step's log.
# If every step has passed, it goes on to run its arguments. `is_scripted` is set for a node
# whose user data is not for cloud-init.

root=${REMUDA_ROOT-}
progress=$root/var/lib/cloud/instance/remuda
result=$root/run/cloud-init/result.json

[ ! -x "$root/var/lib/remuda/wake" ] || "$root/var/lib/remuda/wake" </dev/null
for file in "$progress"/*.warning; do
    [ ! -e "$file" ] || sed 's/^/remuda-warning /' "$file"
done
echo remuda-status
# Most updates end within seconds, and one login after another would only slow them down.
if { read -r received <"$root/run/remuda/received" && IFS=. read -r now _ </proc/uptime; } 2>/dev/null &&
    [ "$now" -lt $((received + 10)) ]; then
    flock -w 5 "$root/run/remuda.lock" true 2>/dev/null
fi
# In the order in which an update passes through them, so that it is not missed.
is_updating=''
if [ -e "$progress/update" ] || [ -e "$progress/updating" ]; then is_updating=1; fi
if status=$(cat "$root/run/remuda/status" 2>/dev/null); then
    case $status in
    'failed update '*) ;;
    *) [ ! "$is_updating" ] || status='running update' ;;
    esac
    printf '%s\n' "$status"
    case $status in
    done) exec "$@" ;;
    'running update' | 'running start') ;;
    running*)
        "$root/var/lib/remuda/log" tail 2>/dev/null ||
            sudo -n "$root/var/lib/remuda/log" tail 2>/dev/null </dev/null
        ;;
    esac
elif [ "${is_scripted-}" ]; then
    echo unstarted
elif [ ! -s "$result" ]; then
    if [ -d "$root/etc/cloud" ]; then echo waiting; else echo absent; fi
elif ! grep -q '"errors": \[\]' "$result" &&
    ! systemctl -q is-enabled remuda-boot.service 2>/dev/null; then
    echo failed cloud-init
    cat "$result"
elif [ ! -e "$root/var/lib/remuda/boot" ]; then
    echo ignored
    cat "$result"
else
    echo waiting
fi
exit 0
