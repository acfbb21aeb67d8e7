#!/usr/bin/env bash
# Installs the RabbitMQ of a Debian suite, with a system of its own, under a folder. Needs root.
set -euo pipefail
suite=$1
root=$2/root
wrappers=$2/wrappers

command -v debootstrap >/dev/null || { apt-get update -qq && apt-get install -y -qq debootstrap; }
# Leftovers of an interrupted install. Nothing is mounted here: the wrappers mount only in namespaces of their own.
rm -rf --one-file-system "$root"
mkdir -p "$root" "$wrappers"
# An older debootstrap has no script for a newer suite, and sid's serves them all.
debootstrap --variant=minbase --include=rabbitmq-server "$suite" "$root" "" sid |
  grep -E '^I: (Unpacking|Configuring) .*(base|required)'
cp /etc/hosts "$root/etc/hosts"

# A broker's files are under its HOME, or beside it.
for program in /usr/bin/epmd /usr/lib/rabbitmq/bin/rabbitmq{ctl,-server}; do
  wrapper=$wrappers/${program##*/}
  cat >"$wrapper" <<WRAPPER
#!/bin/sh
exec unshare --mount sh -ec '
  root=\$1 && shift
  for folder in /dev /proc "\${HOME%/*}"; do mkdir -p "\$root\$folder" && mount --rbind "\$folder" "\$root\$folder"; done
  PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 exec chroot "\$root" "\$@"
' - $(printf %q "$root") $program "\$@"
WRAPPER
  chmod +x "$wrapper"
done
