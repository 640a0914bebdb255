#cloud-config
write_files:
  - path: "/etc/remuda/env"
    permissions: "0644"
    content: |
      export REMUDA_FLEET=demo
      export REMUDA_POOL=web
      export REMUDA_POOL_SIZE=8
      export A=one
  - path: "/etc/profile.d/remuda.sh"
    permissions: "0644"
    content: |
      . /etc/remuda/env
  - path: "/etc/remuda/secret-env"
    permissions: "0600"
    content: |
      export HIDDEN=old-marker
  - path: "/var/lib/remuda/files/0"
    permissions: "0600"
    content: "hello"
  - path: "/var/lib/remuda/scripts/setup"
    permissions: "0700"
    content: "#!/bin/bash -e\necho \"$A $REMUDA_NODE $REMUDA_POOL_SIZE\" >>setups"
  - path: "/var/lib/remuda/scripts/start"
    permissions: "0700"
    content: "#!/bin/bash -e\ntrue"
  - path: "/var/lib/remuda/masks"
    permissions: "0600"
    content: |
      old-marker
  - path: "/var/lib/remuda/boot"
    permissions: "0700"
    content: |
      #!/bin/bash
      # shellcheck disable=SC1003,SC2016,SC2317,SC2329
      REMUDA_ROOT=${0%/var/lib/remuda/*}
      REMUDA_LIB=$REMUDA_ROOT/var/lib/remuda
      REMUDA_RUN=$REMUDA_ROOT/run/remuda
      REMUDA_LOG=$REMUDA_ROOT/var/log/remuda.log
      REMUDA_PROGRESS=$REMUDA_ROOT/var/lib/cloud/instance/remuda
      mkdir -p "$REMUDA_RUN" "$REMUDA_PROGRESS"
      (umask 077 && : >>"$REMUDA_LOG")
      trap 'REMUDA_STOPPING=1' TERM
      has() {
          command -v "$1" >/dev/null
      }
      die() {
          printf '%s\n' "$*" >&2
          exit 1
      }
      retry() {
          local pause
          for pause in 2 5 10 20; do
              "$@" && return
              sleep "$pause"
          done
          "$@"
      }
      report() {
          printf '%s\n' "$*" >"$REMUDA_RUN/status.new"
          mv "$REMUDA_RUN/status.new" "$REMUDA_RUN/status"
      }
      step() {
          local name=$1 record=$REMUDA_PROGRESS/$1
          shift
          [[ -e $record.done ]] && return
          [[ -e $record.failed ]] || attempt "$name" "$record" "$@"
          if [[ -e $record.failed ]]; then
              report "$(<"$record.failed")"
              exit 1
          fi
      }
      attempt() {
          local name=$1 record=$2 status=interrupted
          shift 2
          echo >>"$record.starts"
          if (($(wc -l <"$record.starts") <= 3)); then
              sync
              echo "==> $name" >>"$REMUDA_LOG"
              report "running $name"
              (perform "$@") >>"$REMUDA_LOG" 2>&1 </dev/null
              status=$?
          fi
          [[ $status == 0 ]] && sync && : >"$record.done"
          if [[ $REMUDA_STOPPING || $(systemctl is-system-running) == stopping ]]; then
              report "rebooting $name"
              exit 0
          elif [[ ! -e $record.done ]]; then
              { echo "failed $name $status" && "$REMUDA_LIB/log" tail; } >"$record.failed"
          elif [[ -e $REMUDA_RUN/reboot ]]; then
              report "rebooting $name"
              systemctl reboot
              exit 0
          fi
      }
      # shellcheck disable=SC1090
      perform() {
          local REMUDA_PATH=$PATH REMUDA_FILE
          set -eo pipefail
          for REMUDA_FILE in "$REMUDA_ROOT"/etc/remuda/{env,secret-env}; do
              [[ ! -e $REMUDA_FILE ]] || . "$REMUDA_FILE"
          done
          PATH=$REMUDA_PATH
          "$@"
      }
      check_cloud_init() {
          local result=$REMUDA_ROOT/run/cloud-init/result.json
          grep -q '"errors": \[\]' "$result" && return
          tail -n 12 "$REMUDA_ROOT/var/log/cloud-init-output.log"
          sed -n '/"errors"/,/^ *\]/p' "$result"
          return 1
      }
      private_ip() {
          { ip -o -4 route show default && ip -o -4 addr show scope global; } | awk '
              $1 == "default" { for (i = 2; i < NF; i++) if ($i == "dev" && !main) main = $(i + 1); next }
              seen[$2]++ || $2 ~ /^(docker|virbr|br-)/ { next }
              {
                  sub("/.*", "", $4)
                  rank = 1 + ($2 == main) + 2 * ($4 ~ /^(10|192\.168|172\.(1[6-9]|2[0-9]|3[01]))\./)
                  if (rank > best) { best = rank; address = $4 }
              }
              END { print address }'
      }
      name_node() {
          local index=$1 number=0 first=0 address
          case $2 in
          query) number=$(cloud-init query "$3") ;;
          hostname) number=$(uname -n) number=${number%%.*} number=${number##*[!0-9]} first=$3 ;;
          esac
          [[ $number =~ ^[0-9]+$ ]] || die "cannot tell this machine's place in its batch by $2 $3"
          index=$((index + 10#$number - first))
          address=$(private_ip) || true
          printf "export %s='%s'\n" REMUDA_NODE "${REMUDA_POOL?}-$index" REMUDA_NODE_INDEX "$index" \
              REMUDA_PRIVATE_IP "$address" >>"$REMUDA_ROOT/etc/remuda/env"
      }
      run_script() {
          "$REMUDA_LIB/run" "$1"
      }
      finish() {
          if [[ $1 == start ]]; then
              rm -f "$REMUDA_PROGRESS"/start.*
              step start systemctl start remuda-start.service
          fi
          report 'done'
      }
      find_ebs() {
          local disk
          find_path "$1" "${1/sd/xvd}" && return
          for disk in "$REMUDA_ROOT"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol*; do
              [[ -e $disk && $(attached_as "$disk") == "${1##*/}" ]] && readlink -f "$disk" && return
          done
          return 1
      }
      attached_as() {
          [[ $1 == *-part* ]] || python3 -c 'import ctypes, fcntl, struct, sys
      data = ctypes.create_string_buffer(4096)
      identify = struct.pack("=B23xQ4xII28x", 6, ctypes.addressof(data), 4096, 1)
      fcntl.ioctl(open(sys.argv[1]), 0xC0484E41, identify)
      print(data.raw[3072:3104].decode().strip(" \0").split("/")[-1])' "$1"
      }
      install_packages() {
          if has apt-get; then
              local apt=(apt-get -y -q -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold)
              export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
              dpkg --configure -a || true
              retry "${apt[@]}" update
              retry "${apt[@]}" install "$@"
          elif has dnf; then
              retry dnf -y install "$@"
          else
              die "cannot install $*: the image has neither apt-get nor dnf"
          fi
      }
      download() {
          has curl || install_packages curl ca-certificates
          retry curl -fsSL --connect-timeout 20 -o "$2" "$1"
      }
      find_path() {
          local pattern found
          for pattern; do
              found=$(compgen -G "$REMUDA_ROOT$pattern") && echo "${found%%$'\n'*}" && return
          done
          return 1
      }
      prepare_volume() {
          local filesystem=$1 mount=$2 device waited=0 found status=0 is_new=''
          shift 2
          until device=$("$@"); do
              ((waited)) || echo "waiting for the volume: ${*:2}"
              ((waited++ < 1200)) || die 'the volume was never attached'
              sleep 1
          done
          head -c 1 "$device" >/dev/null
          found=$(blkid -p -o export "$device") || status=$?
          if ((status == 2)); then
              has "mkfs.$filesystem" || install_packages e2fsprogs xfsprogs
              "mkfs.$filesystem" -q "$device"
              is_new=1
          elif [[ $'\n'$found == *$'\n'USAGE=filesystem* ]]; then
              echo "$device holds a filesystem, which is kept"
          else
              die "$device is neither blank nor a filesystem, and is left as it is: $found"
          fi
          [[ $mount ]] || return 0
          mount_volume "$device" "$mount"
          [[ ! $is_new ]] || chmod 1777 "$REMUDA_ROOT$mount"
      }
      mount_volume() {
          local uuid escaped=${2//\\/\\134} table=$REMUDA_ROOT/etc/fstab
          uuid=$(blkid -p -o value -s UUID "$1")
          mkdir -p "$REMUDA_ROOT$2"
          local entry="UUID=$uuid ${escaped// /\\040} auto nofail,x-systemd.before=remuda-boot.service 0 2"
          grep -qxF "$entry" "$table" || printf '\n%s\n' "$entry" >>"$table"
          findmnt -n --source "$1" --mountpoint "$REMUDA_ROOT$2" >/dev/null || mount "$1" "$REMUDA_ROOT$2"
      }
      place_files() {
          local number=0 path owner
          while (($#)); do
              [[ $1 == /* ]] && path=$REMUDA_ROOT$1 || path=$REMUDA_ROOT/root/$1
              owner=(${3:+-o "$3"} ${4:+-g "$4"})
              install -D -T -m "$2" "${owner[@]}" "$REMUDA_LIB/files/$number" "$path"
              number=$((number + 1))
              shift 4
          done
      }
      step cloud-init check_cloud_init
      step environment name_node 3
      step volume-data prepare_volume ext4 /data find_ebs /dev/sdf
      step files place_files note 0644 '' ''
      step packages install_packages git
      step setup run_script setup
      finish start
  - path: "/var/lib/remuda/run"
    permissions: "0700"
    content: |
      #!/bin/sh
      # shellcheck disable=SC1090
      REMUDA_ROOT=${0%/var/lib/remuda/*}
      exec >>"$REMUDA_ROOT/var/log/remuda.log" 2>&1
      export HOME="$REMUDA_ROOT/root"
      cd "$HOME" || exit
      for REMUDA_FILE in "$REMUDA_ROOT/etc/remuda/env" "$REMUDA_ROOT/etc/remuda/secret-env"; do
          [ ! -e "$REMUDA_FILE" ] || . "$REMUDA_FILE"
      done
      exec "$REMUDA_ROOT/var/lib/remuda/scripts/$1"
  - path: "/var/lib/remuda/log"
    permissions: "0755"
    content: |
      #!/bin/sh
      root=${0%/var/lib/remuda/*}
      export LC_ALL=C MASKS="$root/var/lib/remuda/masks"
      mask() {
          awk 'BEGIN { while ((getline line <ENVIRON["MASKS"]) > 0) masks[++count] = line }
          {
              for (i = 1; i <= count; i++) {
                  shown = ""
                  while (at = index($0, masks[i])) {
                      shown = shown substr($0, 1, at - 1) "********"
                      $0 = substr($0, at + length(masks[i]))
                  }
                  $0 = shown $0
              }
              print
          }'
      }
      log=$root/var/log/remuda.log
      [ -e "$log" ] || log=$root/var/log/cloud-init-output.log
      [ -r "$log" ] || exit
      if [ "$1" = tail ]; then
          tail -n 20 "$log" | mask |
              awk '/^==> [a-z0-9_-]+$/ { text = ""; next } { text = text substr($0, 1, 400) "\n" }
                  END { printf "%s", text }'
      else
          mask <"$log"
      fi
  - path: "/etc/systemd/system/remuda-boot.service"
    permissions: "0644"
    content: |
      [Unit]
      Description=Remuda's boot steps
      DefaultDependencies=no
      Wants=network-online.target
      After=basic.target network-online.target cloud-final.service
      Conflicts=shutdown.target
      Before=shutdown.target
      [Service]
      User=root
      ExecStart=/var/lib/remuda/boot
      RemainAfterExit=yes
      [Install]
      WantedBy=multi-user.target
  - path: "/etc/systemd/system/remuda-start.service"
    permissions: "0644"
    content: |
      [Unit]
      Description=Remuda's start script
      After=network-online.target
      StartLimitIntervalSec=0
      [Service]
      User=root
      ExecStart=/var/lib/remuda/run start
      Restart=always
      RestartSec=2
      LimitMEMLOCK=infinity
      LimitNOFILE=1048576
runcmd:
  -
    - "systemctl"
    - "enable"
    - "--now"
    - "--no-block"
    - "remuda-boot.service"
