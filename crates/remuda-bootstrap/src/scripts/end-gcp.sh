#!/bin/sh
# The end is in the instance's metadata, as remuda-end.

moved_end() {
    curl -fs -m 5 --noproxy '*' -H Metadata-Flavor:Google \
        http://169.254.169.254/computeMetadata/v1/instance/attributes/remuda-end |
        grep -xE '[0-9]{10,11}'
}
