// A Broker's arguments, checked and with their defaults.

import { BROKER_ADDRESS, BROKER_PLUGINS, BROKER_PORTS, DELAYED_PLUGIN } from "./broker-settings";
import type { Problem } from "../util/problems";
import { type BrokerConfig, brokerSchema } from "./broker-schema";
import { quote } from "../util/text";
import { validated } from "./validate";

export const BROKER_IMAGE = "rabbitmq:4.2.8-management";

export interface BrokerPlan extends BrokerConfig {
  address: string;
  ports: typeof BROKER_PORTS;
  plugins: string[];
}

export function planBroker(input: unknown): BrokerPlan {
  return validated(brokerSchema, input, (args, problems) => {
    const { address = BROKER_ADDRESS, plugins = [], delayedMessagePlugin } = args;
    const ports = { ...BROKER_PORTS, ...args.ports };
    problems.push(...conflicts(args, address, ports));
    return {
      ...args,
      address,
      ports,
      plugins: [...BROKER_PLUGINS, ...plugins, ...(delayedMessagePlugin?.enabled ? [DELAYED_PLUGIN] : [])],
    };
  });
}

function* conflicts(args: BrokerConfig, address: string, ports: BrokerPlan["ports"]): Generator<Problem> {
  if (!address.startsWith("127.") && args.password === undefined) {
    yield {
      path: ["address"],
      message: `${quote(address)} would open the default password to other machines. Set password too.`,
    };
  }
  if (new Set(Object.values(ports)).size < Object.keys(ports).length) {
    yield { path: ["ports"], message: "Two of the ports are the same. Give each its own." };
  }
  const version = /(?:^|\/)rabbitmq:(\d+\.\d+)/.exec(args.image ?? BROKER_IMAGE)?.[1];
  if (
    args.delayedMessagePlugin?.enabled &&
    args.delayedMessagePlugin.file === undefined &&
    version !== undefined &&
    version !== "4.2"
  ) {
    yield {
      path: ["delayedMessagePlugin"],
      message: `The plugin's release runs on RabbitMQ 4.2, not ${version}. Use a 4.2 image, or wait queues.`,
    };
  }
}
