#!/bin/sh

[ "$(id -u)" = 0 ] || set -- sudo -n "$@"
exec "$@"
