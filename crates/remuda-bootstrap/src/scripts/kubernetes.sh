#!/bin/bash

# The machine's provider id, filled in, and fit to stand between double quotes in YAML.
provider_id() {
    local id=$REMUDA_PROVIDER_ID value
    if [[ $id == *'{id}'* ]]; then
        value=$(cloud-init query v1.instance_id) || return
        id=${id//'{id}'/"$value"}
    fi
    if [[ $id == *'{zone}'* ]]; then
        value=$(cloud-init query v1.availability_zone) || return
        id=${id//'{zone}'/"$value"}
    fi
    printf '%s' "$id" | sed 's/["\\]/\\&/g'
}

# join_k3s VERSION
join_k3s() {
    local config=$REMUDA_ROOT/etc/rancher/k3s/config.yaml.d/50-remuda.yaml id
    install -D -m 0600 "$REMUDA_LIB/join.yaml" "$config"
    id=$(provider_id)
    [[ ! $id ]] || printf 'kubelet-arg+: ["provider-id=%s"]\n' "$id" >>"$config"
    download https://get.k3s.io "$REMUDA_RUN/k3s-install"
    INSTALL_K3S_VERSION=$1 INSTALL_K3S_SKIP_START=true sh "$REMUDA_RUN/k3s-install" agent
    # The unit counts as started once the agent has joined, and it never gives up by itself.
    timeout 300 systemctl restart k3s-agent && return
    journalctl -u k3s-agent -n 15 -o cat --no-pager || true
    die 'the agent has not joined'
}

join_kubeadm() {
    local id
    has kubeadm || die 'there is no kubeadm: choose an image that has it, or install it in setup'
    id=$(provider_id)
    mkdir -p "$REMUDA_LIB/patches"
    [[ ! $id ]] || printf '{"providerID": "%s"}\n' "$id" >"$REMUDA_LIB/patches/kubeletconfiguration.json"
    # kubeadm refuses what is left of a join that a reboot cut short.
    [[ ! -e $REMUDA_PROGRESS/joining ]] || kubeadm reset --force
    : >"$REMUDA_PROGRESS/joining"
    kubeadm join --config "$REMUDA_LIB/join.yaml"
}
