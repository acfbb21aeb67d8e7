// Whether a Broker's new container can take over the data of its last.

import { seriesOf } from "../rabbitmq/capabilities";
import { isDowngrade, stopsBetween } from "../rabbitmq/upgrades";
import type { Problem } from "../util/problems";
import { quote } from "../util/text";
import { type BrokerPlan, officialImage, versionOfImage } from "./broker";

/** What a Broker's volume holds. */
export interface BrokerData {
  /** The last image that started on it. */
  image: string;
  /** The RabbitMQ that wrote it, if that can be told. */
  version: string | undefined;
  hasPlugin: boolean;
  /** The exchanges that need the plugin. Undefined if the broker could not be asked. */
  delayedExchanges?: { vhost: string; name: string }[];
}

export function changeProblems(data: BrokerData, plan: BrokerPlan): Problem[] {
  return [...versionProblems(data, plan), ...pluginProblems(data, plan)];
}

export function dropsPlugin({ hasPlugin }: Pick<BrokerData, "hasPlugin">, plan: BrokerPlan): boolean {
  return hasPlugin && !plan.delayedMessagePlugin?.enabled;
}

/** Undefined where either version is unknown. */
export function changesSeries({ version }: BrokerData, plan: BrokerPlan): boolean | undefined {
  const next = versionOfImage(plan.image);
  return version === undefined || next === undefined ? undefined : seriesOf(version) !== seriesOf(next);
}

function* versionProblems(data: BrokerData, plan: BrokerPlan): Generator<Problem> {
  const { version } = data;
  const next = versionOfImage(plan.image);
  if (version === undefined || next === undefined) return;
  const written = `RabbitMQ ${version} wrote this broker's data`;

  if (isDowngrade(version, next)) {
    const isForPlugin = plan.delayedMessagePlugin?.enabled && !data.hasPlugin && changesSeries(data, plan);
    yield isForPlugin
      ? {
          path: ["delayedMessagePlugin"],
          message: `The plugin needs RabbitMQ ${seriesOf(next)}, but ${written}, and there is no downgrade. Use wait queues, or a second Broker.`,
        }
      : {
          path: ["image"],
          message: `${quote(plan.image)} is too old: ${written}, and there is no downgrade. Set image to ${quote(officialImage(version))} or later.`,
        };
  }
  const stops = stopsBetween(version, next).map((series) => quote(officialImage(series)));
  if (stops.length > 0) {
    yield {
      path: ["image"],
      message: `${quote(plan.image)} skips a series: ${written}. First run pulumi up with image set to ${stops.join(", then to ")}.`,
    };
  }
}

function* pluginProblems(data: BrokerData, plan: BrokerPlan): Generator<Problem> {
  if (!dropsPlugin(data, plan)) return;
  const problem = (message: string) => ({ path: ["delayedMessagePlugin"], message });

  if (data.delayedExchanges === undefined) {
    yield problem(
      "The broker does not answer, so it may hold delayed messages, which need the plugin. Start its container, and run this again.",
    );
  } else if (data.delayedExchanges.length > 0) {
    const names = data.delayedExchanges.map(({ vhost, name }) => `${quote(name)} in vhost ${quote(vhost)}`);
    yield problem(
      `Without the plugin, the messages that wait in ${names.join(", ")} would be lost. Keep it until every delayed exchange is empty, and prune has deleted it.`,
    );
  }
  if (changesSeries(data, plan)) {
    yield problem(
      `This run would both remove the plugin and move the data to ${quote(plan.image)}, which cannot be undone. ` +
        `First remove the plugin with image set to ${quote(data.image)}.`,
    );
  }
}
