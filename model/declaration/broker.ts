// A Broker's arguments, checked and with their defaults.

import { seriesOf } from "../rabbitmq/capabilities";
import type { Problem } from "../util/problems";
import { quote } from "../util/text";
import { type BrokerConfig, brokerSchema } from "./broker-schema";
import { BROKER_ADDRESS, BROKER_PLUGINS, BROKER_PORTS, DELAYED_PLUGIN, GUEST } from "./broker-settings";
import { validated } from "./validate";

export const officialImage = (version: string) => `rabbitmq:${version}-management`;

export const DEFAULT_IMAGE = officialImage("4.3.8");
/** The release of the plugin that is downloaded, which runs on its own series only. */
export const DELAYED_PLUGIN_RELEASE = "4.2.0";
export const PLUGIN_IMAGE = officialImage("4.2.8");

export interface BrokerPlan extends BrokerConfig {
  image: string;
  address: string;
  ports: typeof BROKER_PORTS;
  plugins: string[];
}

/** Undefined where the name does not say: a floating tag, a digest alone, or an image with versions of its own. */
export function versionOfImage(image: string): string | undefined {
  return /(?:^|\/)rabbitmq:([3-9]\.\d+(?:\.\d+)?)(?:$|[-@])/.exec(image)?.[1];
}

/** Of the container and its volume. Fixed, so that a broker whose state was lost finds its data again. */
export function dockerNameOf(project: string, stack: string, component: string): string {
  return [project, stack, component].join("-").replace(/[^\w.-]/g, "_");
}

export function planBroker(input: unknown): BrokerPlan {
  return validated(brokerSchema, input, (args, problems) => {
    const hasPlugin = args.delayedMessagePlugin?.enabled;
    const plan = {
      ...args,
      image: args.image ?? (hasPlugin ? PLUGIN_IMAGE : DEFAULT_IMAGE),
      address: args.address ?? BROKER_ADDRESS,
      ports: { ...BROKER_PORTS, ...args.ports },
      plugins: [...BROKER_PLUGINS, ...(args.plugins ?? []), ...(hasPlugin ? [DELAYED_PLUGIN] : [])],
    };
    problems.push(...conflicts(plan));
    return plan;
  });
}

function* conflicts({ address, password = GUEST, ports, image, delayedMessagePlugin }: BrokerPlan): Generator<Problem> {
  if (!address.startsWith("127.") && password === GUEST) {
    yield {
      path: ["address"],
      message: `${quote(address)} would open RabbitMQ's default password to other machines. Set password to another.`,
    };
  }
  if (new Set(Object.values(ports)).size < Object.keys(ports).length) {
    yield { path: ["ports"], message: "Two of the ports are the same. Give each its own." };
  }
  const version = versionOfImage(image);
  const series = seriesOf(DELAYED_PLUGIN_RELEASE);
  const isDownloaded = delayedMessagePlugin?.enabled && delayedMessagePlugin.file === undefined;
  if (isDownloaded && version !== undefined && seriesOf(version) !== series) {
    yield {
      path: ["delayedMessagePlugin"],
      message: `The plugin's release runs on RabbitMQ ${series}, not ${seriesOf(version)}. Use a ${series} image, or wait queues.`,
    };
  }
}
