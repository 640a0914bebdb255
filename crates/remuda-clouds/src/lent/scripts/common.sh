#!/bin/sh
# The start of every script for a host. `dir` comes before this.
#
# The claim is a symbolic link, since one call makes that with its text, and every login can read
# it. Its text is `HOST JSON FOLDER`. A node's folder has a copy, from when it is complete.

# Only the host can move it: fleets that disagreed about its place would share the host.
claims=${REMUDA_CLAIM_DIR:-/var/tmp}
claim=$claims/remuda-claim
me=$(id -u)
name=$(uname -n | tr -c 'A-Za-z0-9.\n-' _)
case ${dir?} in /*) ;; *) dir=${HOME%/}${dir#?} ;; esac
# The host's name keeps nodes apart where hosts share their homes.
# shellcheck disable=SC2034
prefix=${dir%/}/remuda-$name-

say() {
    printf '%s\n' "$*"
}

# Ends the script, which has changed nothing or can be repeated.
refuse() {
    say refusal "$(say "$*" | tr '\n' ' ')"
    say end
    exit
}

is_ours() {
    [ "$(stat -c %u "$1" 2>/dev/null)" = "$me" ]
}

# Prints the folder that the link $1 names.
folder_in() {
    text=$(readlink "$1") && say "${text#* * }"
}

is_claimed() {
    [ -L "$claim" ] || [ -e "$claim" ]
}

lock() {
    { command exec 9<"$claims" && flock -w 20 9; } || refuse "cannot lock $claims"
}

printf '\nremuda-host\n'
say name "$name"
[ "$(uname -s)" = Linux ] || refuse "it does not run Linux"
command -v flock >/dev/null || refuse 'it lacks flock; install util-linux there'
