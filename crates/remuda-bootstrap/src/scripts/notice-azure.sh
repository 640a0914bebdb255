#!/bin/sh
# Azure gives 30 seconds. Its events may be about other machines of a scale set.

# The first request for events switches their service on, and so is slow.
ask() {
    curl -fs -m 150 --noproxy '*' -H Metadata:true "http://169.254.169.254/metadata/$1"
}

await_notice() {
    until name=$(ask 'instance/compute/name?api-version=2021-02-01&format=text') && [ "$name" ]; do sleep 1; done
    until ask 'scheduledevents?api-version=2020-07-01' | tr -d ' \r\n' | tr '}' '\n' |
        grep -F '"EventType":"Preempt"' | grep -qiF "\"$name\""; do
        sleep 1
    done
}
