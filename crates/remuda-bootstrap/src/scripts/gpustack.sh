#!/bin/bash

# join_gpustack IMAGE PREFIX: the server refuses a name that it knows, so the token ends it.
join_gpustack() {
    local data=$REMUDA_ROOT/var/lib/gpustack name=gpustack-worker socket=/var/run/docker.sock waited=0
    install -D -m 0600 "$REMUDA_LIB/join.yaml" "$data/config.yaml"
    echo "worker_name: \"$2-$REMUDA_NODE_INDEX-$REMUDA_TOKEN\"" >>"$data/config.yaml"
    # An image made from a worker must not pass for that worker.
    rm -f "$data"/worker_{token,name,uuid}
    docker image inspect "$1" >/dev/null 2>&1 || retry docker pull -q "$1"
    docker rm -f "$name" >/dev/null 2>&1 || true
    docker run -d --name "$name" --restart unless-stopped --privileged --network host \
        -v "$data:/var/lib/gpustack" -v "$socket:$socket" \
        -e "GPUSTACK_RUNTIME_DEPLOY_MIRRORED_NAME=$name" \
        "$1" --config-file=/var/lib/gpustack/config.yaml
    # The server gives a worker this token when it accepts it.
    until [[ -s $data/worker_token ]]; do
        if ((waited++ == 300)); then
            docker logs --tail 15 "$name" || true
            die 'the server has not accepted the worker'
        fi
        sleep 1
    done
}
