#!/bin/bash
# The steps of a lent host that need root, which its login may not have.

# with_root FUNCTION ARGUMENT...: on the host's own tree.
with_root() {
    local shell=(bash -s)
    if ((EUID)); then
        sudo -n true || die "that needs root: let $(id -un) use sudo without a password, or have it installed on the host"
        shell=(sudo -n "${shell[@]}")
    fi
    {
        declare -f
        declare -p REMUDA_RUN REMUDA_PROGRESS {http,https,no}_proxy 2>/dev/null || true
        echo "set -eo pipefail; REMUDA_ROOT=''; $(printf '%q ' "$@") </dev/null"
    } | "${shell[@]}"
}

# Packages that the host has need no root, and are not upgraded.
install_missing() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' -- "$package") == installed ]] || rpm -q -- "$package" ||
            missing+=("$package")
    done &>/dev/null
    ((${#missing[@]} == 0)) || with_root install_packages "${missing[@]}"
}
