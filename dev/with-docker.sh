#!/usr/bin/env bash
# with-docker.sh <Docker's programs> <a Debian system> [<tag> <RabbitMQ's folder>]... -- <command>
# Runs a command beside a Docker engine of its own. It must be the first process of new network, mount and PID namespaces.
# No image can be pulled there, so each tag gets a stand-in that behaves as the official image does.
set -euo pipefail
export PATH=$1/usr/bin:$1/usr/sbin:$PATH
system=$2
shift 2

# In memory, so that nothing is left however the command ends. It also hides the machine's own socket.
mount -t tmpfs tmpfs /run
export DOCKER_HOST=unix:///run/engine.sock DOCKER_CONFIG=/run/client
ip link set lo up
echo '{"deprecated-key-path": "/run/key.json"}' >/run/daemon.json
dockerd --host "$DOCKER_HOST" --config-file /run/daemon.json --data-root /run/data \
  --iptables=false --exec-opt native.cgroupdriver=cgroupfs >/run/engine.log 2>&1 &
engine=$!
until docker info >/dev/null 2>&1; do
  kill -0 $engine 2>/dev/null || { tail -n 1 /run/engine.log >&2 && exit 1; }
  sleep 0.2
done
tar --create --directory "$system" --exclude=./tmp --exclude=./var/cache --exclude=./usr/share/{doc,locale} . |
  docker import - system >/dev/null
docker run --rm system true

read -r -d '' as_official <<'SETUP' || true
folder=$1
if [ -d /server/lib/rabbitmq ]; then
  # conda-forge's Erlang runs only at the path where it was installed.
  mkdir -p "$folder" && cp -a /server/. "$folder" && cp -a /server/lib/rabbitmq /opt/rabbitmq
  ln -s "$folder"/bin/{erl,epmd,escript} /usr/local/bin
  until [ "$folder" = / ]; do chmod a+rx "$folder" && folder=$(dirname "$folder"); done
else
  cp -a /usr/lib/rabbitmq/lib/rabbitmq_server-* /opt/rabbitmq
fi
sed -i 's/^SYS_PREFIX=.*/SYS_PREFIX=/' /opt/rabbitmq/sbin/rabbitmq-defaults
sed -i -E 's/^rabbitmq:x:[0-9]+:[0-9]+:/rabbitmq:x:999:999:/' /etc/passwd
sed -i -E '/:999:/d; s/^rabbitmq:x:[0-9]+:/rabbitmq:x:999:/' /etc/group
install -d -m 1777 /tmp
rm -rf /etc/rabbitmq /var/lib/rabbitmq /var/log/rabbitmq
install -d -o rabbitmq -g rabbitmq -m 1777 /etc/rabbitmq /etc/rabbitmq/conf.d /var/lib/rabbitmq /var/log/rabbitmq
printf 'loopback_users.guest = false\nlog.console = true\n' >/etc/rabbitmq/conf.d/10-defaults.conf
echo '[rabbitmq_management,rabbitmq_prometheus].' >/etc/rabbitmq/enabled_plugins
cat >/usr/local/bin/docker-entrypoint.sh <<'ENTRY'
#!/bin/sh -e
case $1 in rabbitmq*)
  chown -R rabbitmq /var/lib/rabbitmq
  exec setpriv --reuid=rabbitmq --regid=rabbitmq --init-groups "$@"
esac
exec "$@"
ENTRY
chmod +x /usr/local/bin/docker-entrypoint.sh
SETUP

# Busy waiting would take the cores that the other tests need.
idle="+sbwt none +sbwtdcpu none +sbwtdio none"
while [ "$1" != -- ]; do
  docker run --name setup --volume "$2:/server:ro" system bash -ec "$as_official" - "$2"
  docker commit --change 'ENV PATH=/opt/rabbitmq/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/var/lib/rabbitmq LANG=C.UTF-8' \
    --change "ENV RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=\"$idle\" RABBITMQ_CTL_ERL_ARGS=\"$idle\"" \
    --change 'VOLUME /var/lib/rabbitmq' --change 'ENTRYPOINT ["docker-entrypoint.sh"]' --change 'CMD ["rabbitmq-server"]' \
    setup "$1" >/dev/null
  docker rm setup >/dev/null
  shift 2
done
shift

# Not exec: the first process of a namespace must reap the orphans.
"$@"
