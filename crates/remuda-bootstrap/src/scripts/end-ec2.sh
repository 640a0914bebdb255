#!/bin/sh
# The end is in the tag remuda:expires.

ask() {
    path=$1
    shift
    curl -fs -m 5 --noproxy '*' "$@" "http://169.254.169.254/latest/$path"
}

moved_end() {
    token=$(ask api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60') &&
        tag=$(ask meta-data/tags/instance/remuda:expires -H "X-aws-ec2-metadata-token: $token") ||
        return
    # date takes much else for a time, even nothing at all.
    case $tag in
    ????-??-??T??:??:??Z) date -d "$tag" +%s 2>/dev/null ;;
    *) return 1 ;;
    esac
}
