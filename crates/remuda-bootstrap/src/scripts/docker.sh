#!/bin/bash

install_docker() {
    has docker && return
    if has apt-get; then install_packages docker.io; else install_packages docker; fi
    # Debian 13 has the client apart.
    has docker || install_packages docker-cli
    systemctl enable --now docker
}
