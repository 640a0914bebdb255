#!/bin/bash

install_docker() {
    has docker && return
    local packages=(docker.io)
    # Debian only recommends it, yet no container starts without it on a kernel that has AppArmor.
    [[ ! -e $REMUDA_ROOT/sys/kernel/security/apparmor ]] || packages+=(apparmor)
    if has apt-get; then install_packages "${packages[@]}"; else install_packages docker; fi
    # Debian 13 has the client apart.
    has docker || install_packages docker-cli
    systemctl enable --now docker
}
