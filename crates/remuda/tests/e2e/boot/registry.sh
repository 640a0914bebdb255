#!/bin/bash -e
# Runs in the guest: offers the lab's Docker to apt, and serves its image from a registry on loopback.

rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/opt/lab ./' >/etc/apt/sources.list
mkdir /opt/lab/registry
cd /opt/lab/registry
dpkg-deb --fsys-tarfile ../docker-registry.deb | tar -x
python3 -c 'import crypt, os
print("me:" + crypt.crypt(os.environ["HIDDEN"], crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16)))' >htpasswd
cat >config.yaml <<YAML
version: 0.1
storage: { filesystem: { rootdirectory: $PWD/data } }
http: { addr: "127.0.0.1:5000" }
auth: { htpasswd: { realm: lab, path: $PWD/htpasswd } }
YAML
systemd-run --quiet "$PWD/usr/bin/docker-registry" serve "$PWD/config.yaml"

api=http://127.0.0.1:5000/v2
call() { curl -fsS -u "me:$HIDDEN" "$@"; }
digest() { echo "sha256:$(sha256sum <"$1" | cut -d' ' -f1)"; }

# push FILE TYPE: prints its descriptor.
push() {
    place=$(call -X POST -D - "$api/lab/small/blobs/uploads/" | tr -d '\r' | sed -n 's/^Location: //p')
    call -T "$1" "$place&digest=$(digest "$1")"
    printf '{ "mediaType": "application/vnd.docker.%s", "size": %s, "digest": "%s" }' "$2" "$(wc -c <"$1")" "$(digest "$1")"
}

until call "$api/" &>/dev/null; do sleep 1; done
gzip -1 <../image.tar >layer
cat >image.json <<JSON
{ "architecture": "amd64", "os": "linux", "rootfs": { "type": "layers", "diff_ids": ["$(digest ../image.tar)"] },
  "config": { "Env": ["PATH=/of/the/image:/bin", "OF_THE_IMAGE=yes"], "User": "1234", "Entrypoint": ["false"] } }
JSON
type=application/vnd.docker.distribution.manifest.v2+json
call -X PUT -H "Content-Type: $type" --data-binary @- "$api/lab/small/manifests/1" <<JSON
{ "schemaVersion": 2, "mediaType": "$type", "config": $(push image.json container.image.v1+json),
  "layers": [$(push layer image.rootfs.diff.tar.gzip)] }
JSON
