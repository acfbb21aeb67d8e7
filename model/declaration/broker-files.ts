// The files that make the official image a Broker.

import type { BrokerPlan } from "./broker";
import { ADVANCED_CONFIG, configFile, enabledPluginsFile, GUEST } from "./broker-settings";

export const CONFIG_FOLDER = "/etc/rabbitmq";
export const START_SCRIPT = "start.sh";

/** Marks the administrator, so that it is still known as ours once another has taken its place. */
const ADMINISTRATOR_TAG = "rabbitmq-topology-broker";

/**
 * Takes the server's command. A new container boots twice: the first time closed to clients, so that no former password
 * works even for a moment. Definitions loaded at every boot could not do this job, since they delete no user, and erase
 * the description, tags and default queue type of a vhost that they name.
 */
const startScript = (enablesFlags: boolean) => String.raw`set -euo pipefail
folder=$(dirname "$0")
[ ! -e "$folder/ready" ] || exec "$@"

ctl() { rabbitmqctl --silent "$@" </dev/null; }
has_line() { grep -qxF -- "$1" <<<"$2"; }
administrator=$(<"$folder/administrator")

# Files are read in the order of their names, and the last wins.
cat >"$folder/conf.d/zz-setup.conf" <<END
listeners.tcp = none
management.tcp.ip = 127.0.0.1
definitions.import_backend = local_filesystem
definitions.local.path = $folder/users.json
definitions.skip_if_unchanged = false
END
rm -f "$folder/setup.pid"
RABBITMQ_PID_FILE=$folder/setup.pid "$@" &
server=$!
trap 'kill $server 2>/dev/null && wait' EXIT
trap 'exit 143' TERM
# Any sooner, rabbitmqctl could create the cookie, as root, and crash the boot.
until [ -s "$folder/setup.pid" ]; do kill -0 $server; sleep 0.2; done
until ctl await_startup --timeout 5 >/dev/null 2>&1; do kill -0 $server; sleep 0.2; done

users=$(ctl list_users)
while IFS=$'\t' read -r user tags; do
  tags=$(tr -s '[], ' '\n' <<<"$tags")
  if [ "$user" = "$administrator" ] || ! has_line administrator "$tags"; then continue; fi
  if [ "$user" = ${GUEST} ] || has_line ${ADMINISTRATOR_TAG} "$tags" ||
    ctl authenticate_user -- "$user" ${GUEST} >/dev/null 2>&1; then
    echo "Deleting the former administrator $user"
    ctl delete_user -- "$user"
  fi
done <<<"$users"

vhosts=$(ctl list_vhosts name)
has_line / "$vhosts" || { ctl add_vhost / && vhosts=$(ctl list_vhosts name); }
permitted=$(ctl list_user_permissions -- "$administrator" | cut -f 1)
while IFS= read -r vhost; do
  has_line "$vhost" "$permitted" || ctl set_permissions --vhost="$vhost" -- "$administrator" '.*' '.*' '.*'
done <<<"$vhosts"
${enablesFlags ? "\nctl enable_feature_flag all" : ""}
ctl stop
wait $server
trap - EXIT TERM
rm "$folder/conf.d/zz-setup.conf"
touch "$folder/ready"
exec "$@"
`;

/** Each file's content, by its path within `CONFIG_FOLDER`. */
export function brokerFiles(
  { plugins, settings, delayedMessagePlugin }: BrokerPlan,
  { username, password }: { username: string; password: string },
): Record<string, string> {
  return {
    // One flag moves data that began before 4.2 out of Mnesia, and deletes the messages that the plugin keeps there.
    [START_SCRIPT]: startScript(!delayedMessagePlugin?.enabled),
    administrator: username,
    "users.json": JSON.stringify({ users: [{ name: username, password, tags: ["administrator", ADMINISTRATOR_TAG] }] }),
    // After the image's 10-defaults.conf, which lets guest in from anywhere. Through a published port, no client is local.
    "conf.d/50-topology.conf": configFile({ [`loopback_users.${GUEST}`]: String(username !== GUEST), ...settings }),
    "advanced.config": ADVANCED_CONFIG,
    enabled_plugins: enabledPluginsFile(plugins),
  };
}
