#!/bin/sh
# EC2 gives two minutes, and answers 404 until then.

ask() {
    path=$1
    shift
    curl -fs -m 5 --noproxy '*' "$@" "http://169.254.169.254/latest/$path"
}

await_notice() {
    until token=$(ask api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60') &&
        ask meta-data/spot/instance-action -H "X-aws-ec2-metadata-token: $token" | grep -q '"action"'; do
        sleep 5
    done
}
