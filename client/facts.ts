// Reads what a preview needs to know about a broker.

import type { BrokerFacts } from "../model/check/broker-facts";
import { emptyDefinitions, type User } from "../model/rabbitmq/definitions";
import { BrokerError, type BrokerFault, type Management } from "./management";
import { readDefinitions } from "./read";

interface Overview {
  rabbitmq_version?: string;
  exchange_types: { name: string }[];
}

interface VhostSettings {
  description?: string;
  tags?: string[];
  default_queue_type?: string;
}

function unless(...faults: BrokerFault[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof BrokerError && faults.includes(error.fault)) return undefined;
    throw error;
  };
}

/** At most nine requests, whatever the size of the broker or the declaration. */
export async function readFacts(
  management: Management,
  vhost: string,
  wanted: { users: boolean; vhost: boolean },
): Promise<BrokerFacts> {
  const overview = await management.get<Overview>(["overview"], { disable_stats: true });
  // The last two need the administrator tag, which a managed service may withhold.
  const [definitions, users, settings] = await Promise.all([
    readDefinitions(management, vhost).catch(unless("not-found")),
    wanted.users ? management.get<User[]>(["users"], { columns: "name,tags" }).catch(unless("forbidden")) : undefined,
    wanted.vhost ? management.get<VhostSettings>(["vhosts", vhost]).catch(unless("forbidden", "not-found")) : undefined,
  ]);
  return {
    definitions: definitions ?? { ...emptyDefinitions(vhost), version: overview.rabbitmq_version },
    hasVhost: definitions !== undefined,
    vhostHasSettings: Boolean(
      settings?.description || settings?.tags?.length || /quorum|stream/.test(settings?.default_queue_type ?? ""),
    ),
    exchangeTypes: overview.exchange_types.map(({ name }) => name),
    users,
    deployer: management.access.username,
  };
}
