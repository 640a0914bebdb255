#!/bin/sh
# Google gives 30 seconds, and shuts the machine down meanwhile.

await_notice() {
    until curl -fs -m 5 --noproxy '*' -H Metadata-Flavor:Google \
        http://169.254.169.254/computeMetadata/v1/instance/preempted | grep -qx TRUE; do
        sleep 1
    done
}
