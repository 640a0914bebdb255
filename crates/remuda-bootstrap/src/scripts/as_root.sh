#!/bin/sh
# On a lent host our files are the login's own.

[ "${REMUDA_LENT-}" ] || [ "$(id -u)" = 0 ] || set -- sudo -n "$@"
exec "$@"
