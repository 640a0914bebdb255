#!/bin/sh
# A substitute for `docker`, which records its calls in ../docker/calls. A container is a folder in
# ../docker/containers, and its commands run on this computer, in a session and an environment of
# their own. Images are pulled from nowhere: `absent` cannot be, and `*/private` needs a sign-in.

PATH=/usr/bin:/bin
state=${0%/*}/../docker
mkdir -p "$state/containers" && cd "$state" || exit
printf '%s\n' "$*" >>calls
for last; do :; done

fail() {
    echo "$*" >&2
    exit 1
}

[ ! -e down ] || [ "$1" = context ] || fail 'Cannot connect to the Docker daemon'
case $1 in
context) echo "${DOCKER_HOST:-unix:///nonexistent/docker.sock}" ;;
image) grep -qsxF "$last" images ;;
login)
    [ "$(cat)" = "$(cat password)" ] || fail unauthorized
    : >"$DOCKER_CONFIG/signed-in"
    ;;
pull)
    case $last in
    absent) fail 'manifest unknown' ;;
    */private) [ -e "$DOCKER_CONFIG/signed-in" ] || fail 'access denied' ;;
    esac
    echo "$last" >>images
    ;;
create)
    name=$(printf '%s\n' "$@" | sed -n '/^--name$/{n;p;}')
    mkdir "containers/$name" || exit
    printf '%s\n' "$@" >"containers/$name/options"
    echo "id$(wc -l <calls)" >"containers/$name/id"
    ;;
container)
    cd "containers/$last" || exit
    [ -e running ] && is_running=true || is_running=false
    echo "$(cat id) $is_running $(sed -n 's/^remuda.inputs=//p' options)"
    ;;
start) : >"containers/$last/running" ;;
stop) for name; do rm -f "containers/$name/running"; done ;;
rename) mv "containers/$2" "containers/$3" ;;
rm) shift 3 && for name; do rm -r "containers/$name"; done ;;
cp) tar -t >>copied ;;
ps)
    for folder in containers/*; do
        grep -qsxF "${last#label=}" "$folder/options" || continue
        [ "$2" = -q ] && [ ! -e "$folder/running" ] || echo "${folder#*/}"
    done
    ;;
exec)
    shift
    passed=
    while :; do
        case $1 in
        -e) passed="$passed $2=\"\$$2\"" && shift 2 ;;
        -*) shift ;;
        *) break ;;
        esac
    done
    [ -e "containers/$1/running" ] || fail "container $1 is not running"
    shift
    eval "setsid env -i PATH=/of/the/image:$PATH OF_THE_IMAGE=yes $passed \"\$@\""
    exit $?
    ;;
esac
