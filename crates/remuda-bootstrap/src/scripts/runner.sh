#!/bin/bash
# The start of a node's boot script. The parts that its pool needs follow, and then its steps.
# systemd runs it at every boot and for each update, and it goes on from the first step that has not finished.

# Empty, but for a lent host and tests, which have the whole tree in a directory.
REMUDA_ROOT=${0%/var/lib/remuda/*}
REMUDA_LIB=$REMUDA_ROOT/var/lib/remuda
REMUDA_RUN=$REMUDA_ROOT/run/remuda
REMUDA_LOG=$REMUDA_ROOT/var/log/remuda.log
# cloud-init has one of these for each machine, so an image made from a node starts afresh.
REMUDA_PROGRESS=$REMUDA_ROOT/var/lib/cloud/instance/remuda

mkdir -p "$REMUDA_RUN" "$REMUDA_PROGRESS"
(umask 077 && : >>"$REMUDA_LOG")
trap 'REMUDA_STOPPING=1' TERM
echo $$ >"$REMUDA_RUN/runner"
# An update must not begin a step that the reboot would cut short.
[[ -e $REMUDA_RUN/reboot && $(<"$REMUDA_RUN/status") == rebooting* ]] && exit
# These steps run at every boot.
[[ -e $REMUDA_RUN/status ]] || rm -f "$REMUDA_PROGRESS"/{firewall,scratch,fabric,address,start}.*
# What only the cloud's driver knows, and so no update brings.
# shellcheck disable=SC1091
[[ ! -e $REMUDA_LIB/machine ]] || . "$REMUDA_LIB/machine"

# After an unattended upgrade, needrestart would restart the user's work. The upgrade also holds dpkg's lock.
if [[ -d $REMUDA_ROOT/etc/apt/apt.conf.d ]]; then
    printf '%sDPkg::Lock::Timeout "600";\n' '' Binary::apt:: >"$REMUDA_ROOT/etc/apt/apt.conf.d/50remuda"
    mkdir -p "$REMUDA_ROOT/etc/needrestart/conf.d"
    # shellcheck disable=SC2016
    echo '$nrconf{override_rc}{qr(^(remuda|nvidia)-)} = 0;' >"$REMUDA_ROOT/etc/needrestart/conf.d/remuda.conf"
fi

has() {
    command -v "$1" >/dev/null
}

die() {
    printf '%s\n' "$*" >&2
    exit 1
}

# warn STEP TEXT: Remuda shows it once the node is ready.
warn() {
    echo "warning: $2"
    echo "$2" >"$REMUDA_PROGRESS/$1.warning"
}

retry() {
    local pause
    for pause in 2 5 10 20; do
        "$@" && return
        sleep "$pause"
    done
    "$@"
}

report() {
    printf '%s\n' "$*" >"$REMUDA_RUN/status.new"
    mv "$REMUDA_RUN/status.new" "$REMUDA_RUN/status"
}

# An update replaces this script, and then runs it. Under its second name, a newer one may arrive.
take_update() {
    [[ ! -e $REMUDA_PROGRESS/update ]] || mv -f "$REMUDA_PROGRESS"/updat{e,ing}
    [[ ! -e $REMUDA_PROGRESS/updating ]] || exec bash "$REMUDA_PROGRESS/updating" apply
}

# The update that brings the secrets has a script without this call.
await_secrets() {
    report awaiting
    exit 0
}

# step NAME COMMAND...
step() {
    local name=$1 record=$REMUDA_PROGRESS/$1
    shift
    take_update
    [[ -e $record.done ]] && return
    [[ -e $record.failed ]] || attempt "$name" "$record" "$@"
    if [[ -e $record.failed ]]; then
        report "$(<"$record.failed")"
        exit 1
    fi
}

attempt() {
    local name=$1 record=$2 status=interrupted
    shift 2
    echo >>"$record.starts"
    if (($(wc -l <"$record.starts") <= 3)); then
        sync
        echo "==> $name" >>"$REMUDA_LOG"
        report "running $name"
        (perform "$@") >>"$REMUDA_LOG" 2>&1 </dev/null
        status=$?
    fi
    # What the step wrote must be on disk before the word that it is done.
    [[ $status == 0 ]] && sync && : >"$record.done"
    if [[ $REMUDA_STOPPING ]] || is_shutting_down; then
        report "rebooting $name"
        exit 0
    elif [[ ! -e $record.done ]]; then
        { echo "failed $name $status" && "$REMUDA_LIB/log" tail; } >"$record.failed"
    elif [[ -e $REMUDA_RUN/reboot ]]; then
        reboot_after "$name"
        exit 0
    fi
}

is_shutting_down() {
    [[ $(systemctl is-system-running) == stopping ]]
}

reboot_after() {
    report "rebooting $1"
    systemctl reboot
}

# The pool's variables reach every step, for the sake of proxies, but its PATH only its own.
# shellcheck disable=SC1090
perform() {
    local REMUDA_PATH=$PATH REMUDA_FILE
    set -eo pipefail
    for REMUDA_FILE in "$REMUDA_ROOT"/etc/remuda/{env,secret-env}; do
        [[ ! -e $REMUDA_FILE ]] || . "$REMUDA_FILE"
    done
    PATH=$REMUDA_PATH
    "$@"
}

# What the user data does not have comes from the cloud or the image, and its errors fail no node.
check_cloud_init() {
    local result=$REMUDA_ROOT/run/cloud-init/result.json foreign=scripts.vendor key errors
    grep -q '"errors": \[\]' "$result" && return
    tail -n 12 "$REMUDA_ROOT/var/log/cloud-init-output.log"
    errors=$(sed -n '/"errors"/,/^ *\]/p' "$result")
    echo "$errors"
    for key in runcmd bootcmd package; do
        grep -qs ^$key "$REMUDA_ROOT/var/lib/cloud/instance/cloud-config.txt" || foreign+="|$key"
    done
    errors=$(sed '1d;$d' <<<"$errors")
    grep -Evq "^ *\"\('($foreign)|failures \(($foreign)\)" <<<"$errors" && return 1
    warn cloud-init "the cloud's or the image's own setup failed: ${errors//$'\n'/}"
}

# The first address of each interface, a private one if there is any, the default route's first.
private_ip() {
    { ip -o -4 route show default && ip -o -4 addr show scope global; } | awk '
        $1 == "default" { for (i = 2; i < NF; i++) if ($i == "dev" && !main) main = $(i + 1); next }
        seen[$2]++ || $2 ~ /^(docker|virbr|br-)/ { next }
        {
            sub("/.*", "", $4)
            rank = 1 + ($2 == main) + 2 * ($4 ~ /^(10|192\.168|172\.(1[6-9]|2[0-9]|3[01]))\./)
            if (rank > best) { best = rank; address = $4 }
        }
        END { print address }'
}

# name_node INDEX [query KEY | hostname FIRST]: INDEX is that of the batch's first node.
name_node() {
    local index=$1 number=0 first=0
    case $2 in
    query) number=$(cloud-init query "$3") ;;
    hostname) number=$(uname -n) number=${number%%.*} number=${number##*[!0-9]} first=$3 ;;
    esac
    [[ $number =~ ^[0-9]+$ ]] || die "cannot tell this machine's place in its batch by $2 $3"
    index=$((index + 10#$number - first))
    printf 'export %s=%q\n' REMUDA_NODE "${REMUDA_POOL?}-$index" REMUDA_NODE_INDEX "$index" \
        >>"$REMUDA_ROOT/etc/remuda/node"
    find_home >>"$REMUDA_ROOT/etc/remuda/node"
}

# The working folder is the home of the login: the one that is named, or else the first user who
# lets the fleet's key in, or any key. Without such a user, it is root's.
find_home() {
    local key name uid gid home
    for key in '' "$REMUDA_KEY" ssh-; do
        while IFS=: read -r name _ uid gid _ home _; do
            if [[ $key ]]; then
                ((uid)) && grep -qsF -- "$key" "$REMUDA_ROOT$home/.ssh/authorized_keys"
            else
                [[ $name == "${REMUDA_LOGIN-}" && -d $REMUDA_ROOT$home ]]
            fi || continue
            printf 'export REMUDA_HOME=%q\nREMUDA_OWNER=%q\n' "$home" "$uid:$gid"
            return
        done <"$REMUDA_ROOT/etc/passwd"
    done
    echo 'export REMUDA_HOME=/root'
}

# Gives the login what root has made in its home. sshd refuses a home that a script has opened up.
share_home() {
    [[ ${REMUDA_OWNER:-0:0} != 0:0 ]] || return 0
    local home=$REMUDA_ROOT$REMUDA_HOME
    find "$home/" -xdev \( -user 0 -o -samefile "$home/" \) -exec chown -h "$REMUDA_OWNER" {} + || true
    chmod -f go-w "$home"{,/.ssh,/.ssh/authorized_keys} || true
}

# A machine that was stopped may come back with another address.
# shellcheck disable=SC1091
note_address() (
    . "$REMUDA_ROOT/etc/remuda/node"
    [[ $(ip -o -4 addr) != *" $REMUDA_PRIVATE_IP/"* ]] && address=$(private_ip) && [[ $address ]] || exit 0
    rm -f "$REMUDA_PROGRESS"/start.*
    echo "export REMUDA_PRIVATE_IP=$address" >>"$REMUDA_ROOT/etc/remuda/node"
)

run_script() {
    local status=0
    "$REMUDA_LIB/run" "$1" || status=$?
    share_home
    return "$status"
}

launch_start() {
    systemctl restart remuda-start.service
}

# `start` is launched from here at every boot, so that it never runs ahead of a step.
finish() {
    [[ $1 != start ]] || step start launch_start
    report 'done'
}
