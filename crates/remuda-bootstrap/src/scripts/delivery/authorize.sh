#!/bin/sh
# Lets `key` in as root. The file may lack its last newline.

(umask 077 && mkdir -p "${root?}/root/.ssh" && : >>"$root/root/.ssh/authorized_keys")
grep -qF "${key:?}" "$root/root/.ssh/authorized_keys" || printf '\n%s\n' "$key" >>"$root/root/.ssh/authorized_keys"
