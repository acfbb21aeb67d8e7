// Real brokers for tests: one that all share, each in a vhost of its own, and private ones for tests that harm theirs.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import amqp from "amqplib";
import { chosenSeries, findDefaultRabbitmq, findRabbitmq, PLUGIN_SERIES, type Series } from "../../dev/find-rabbitmq";
import { LocalBroker, type LocalBrokerOptions } from "../../dev/local-broker";
import { Unavailable, waitFor } from "../../dev/system";
import { can, type Capability, releasesWithout } from "../../model/rabbitmq/capabilities";
import type { Definitions } from "../../model/rabbitmq/definitions";
import { RECORDS_PREFIX, stackOfExchange } from "../../model/rabbitmq/records";

export { waitFor };

/** The delayed-message plugin is in no registry, so its tests run only where this names the file. */
export const DELAYED_PLUGIN_FILE = process.env.RABBITMQ_TOPOLOGY_DELAYED_PLUGIN;

const cleanups: (() => unknown)[] = [];
let cleaning = Promise.resolve();
let shared: Promise<LocalBroker> | undefined;
let withPlugin: Promise<LocalBroker> | undefined;
let vhosts = 0;

export function atExit(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

/** A second call, as from a second signal, waits for the first. */
export function cleanUp() {
  return (cleaning = cleaning.then(async () => {
    while (cleanups.length > 0) await cleanups.pop()();
  }));
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "rabbitmq-topology-"));
  atExit(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function privateBroker(options: LocalBrokerOptions = {}) {
  // Statistics twice a second keep waits on the management API short.
  const settings = { collect_statistics_interval: 500, ...options.settings };
  const broker = new LocalBroker(scratchFolder(), { ...options, settings });
  atExit(() => broker.remove());
  return broker.start();
}

export function sharedBroker() {
  return (shared ??= privateBroker(chosenSeries() === PLUGIN_SERIES ? { delayedPlugin: DELAYED_PLUGIN_FILE } : {}));
}

/** Such as "4.3.6": the version of the shared broker, and of a private one that names no series. It starts neither. */
export async function brokerVersion() {
  return (await findDefaultRabbitmq()).version;
}

export async function brokerCan(capability: Capability) {
  return can(await brokerVersion(), capability);
}

/** Skips the running test, with the reason in its title. */
export function skip(context, reason: string) {
  (context.currentTest ?? context.test).title += ` (skipped: ${reason})`;
  context.skip();
}

export async function needCapability(context, capability: Capability) {
  if (!(await brokerCan(capability))) skip(context, `RabbitMQ ${releasesWithout(capability)} has no ${capability}`);
}

/** For a test that starts a broker of one series, whichever the other tests run on. */
export async function needSeries(context, ...series: Series[]) {
  try {
    for (const one of series) await findRabbitmq(one);
  } catch (error) {
    if (!(error instanceof Unavailable)) throw error;
    skip(context, error.message);
  }
}

/** For a test that gives the plugin to a broker of its own. */
export function needDelayedPluginFile(context) {
  if (!DELAYED_PLUGIN_FILE) skip(context, "RABBITMQ_TOPOLOGY_DELAYED_PLUGIN does not name the plugin's .ez file");
}

/** A broker with the plugin, for a test that runs only with those of the newest series. */
export async function pluginBroker(context) {
  needDelayedPluginFile(context);
  await needSeries(context, PLUGIN_SERIES);
  return (withPlugin ??= privateBroker({ series: PLUGIN_SERIES, delayedPlugin: DELAYED_PLUGIN_FILE }));
}

/** For a test that uses the plugin on the shared broker. */
export function needDelayedPlugin(context) {
  needDelayedPluginFile(context);
  if (chosenSeries() !== PLUGIN_SERIES) skip(context, `the plugin needs RABBITMQ_TOPOLOGY_SERIES=${PLUGIN_SERIES}`);
}

/** A vhost, with the few things that most tests do in one. */
export class Vhost {
  private connection;
  private confirmed;

  constructor(
    readonly broker: LocalBroker,
    readonly name: string,
  ) {}

  static async create({ broker = undefined, name = `test-${++vhosts}` } = {}) {
    const vhost = new Vhost(broker ?? (await sharedBroker()), name);
    await vhost.broker.management.send("PUT", ["vhosts", name]);
    return vhost;
  }

  /** Calls the management API on one kind of object in this vhost: `api("PUT", "queues", ["q"], {})`. */
  api(method, kind: string, rest: string[] = [], body = undefined) {
    return this.broker.management.send(method, [kind, this.name, ...rest], {}, body);
  }

  /** The names of the queues, exchanges or policies, without the built-in ones and the stacks' records. */
  async names(kind: string) {
    const objects = await this.api("GET", kind);
    return objects
      .map(({ name }) => name)
      .filter((name) => name !== "" && !name.startsWith("amq.") && stackOfExchange(name) === undefined)
      .sort();
  }

  /** Every declared object and binding, comparable with `deepEqual`. */
  async snapshot() {
    const { queues, exchanges, bindings, policies } = await this.api("GET", "definitions");
    const sorted = (objects) => objects.map((object) => JSON.stringify(object)).sort();
    return {
      queues: sorted(queues),
      exchanges: sorted(exchanges),
      bindings: sorted(bindings),
      policies: sorted(policies),
    };
  }

  /** The same, without the stacks' records. */
  async routes() {
    const lists = Object.entries(await this.snapshot());
    return Object.fromEntries(lists.map(([kind, all]) => [kind, all.filter((one) => !one.includes(RECORDS_PREFIX))]));
  }

  /** Declares the objects directly, for tests of the broker's behaviour that need no Pulumi. */
  async load({ exchanges = [], queues = [], bindings = [], policies = [] }: Partial<Definitions>) {
    const declared = ({ autoDelete, ...rest }) => ({
      durable: true,
      arguments: {},
      ...rest,
      auto_delete: autoDelete ?? false,
    });
    await this.api("POST", "definitions", [], {
      exchanges: exchanges.map(declared),
      queues: queues.map(declared),
      policies: policies.map(({ applyTo, ...rest }) => ({ ...rest, "apply-to": applyTo })),
      bindings: bindings.map(({ destinationType = "queue", routingKey = "", ...rest }) => ({
        arguments: {},
        ...rest,
        destination_type: destinationType,
        routing_key: routingKey,
      })),
    });
    return this;
  }

  /** A new confirm channel. Errors surface as rejected calls. */
  async channel() {
    this.connection ??= amqp.connect(this.broker.amqpUrl(this.name), { noDelay: true }).then((connection) => {
      connection.on("error", () => undefined).on("close", () => (this.connection = this.confirmed = undefined));
      return connection;
    });
    const channel = await (await this.connection).createConfirmChannel();
    return channel.on("error", () => undefined);
  }

  /** Publishes a persistent message, and waits for the confirm. */
  async publish(exchange: string, key: string, body: string | Buffer = "message", options = {}) {
    const channel = await this.ownChannel();
    await new Promise((resolve, reject) =>
      channel.publish(exchange, key, Buffer.from(body), { persistent: true, ...options }, (error) =>
        error ? reject(error) : resolve(undefined),
      ),
    );
  }

  /** Ready messages, as of now. */
  async depth(queue: string) {
    return (await (await this.ownChannel()).checkQueue(queue)).messageCount;
  }

  waitForDepth(queue: string, depth: number) {
    return waitFor(`${depth} messages in ${queue}`, async () => (await this.depth(queue)) === depth);
  }

  /** Waits for the next message, and removes it. */
  async take(queue: string) {
    const channel = await this.ownChannel();
    return waitFor(`a message in ${queue}`, () => channel.get(queue, { noAck: true }));
  }

  async close() {
    await (await this.connection)?.close();
  }

  /** Frees the broker of the vhost's queues, which would slow later tests. */
  async remove() {
    await this.close();
    await this.broker.management.send("DELETE", ["vhosts", this.name]);
  }

  private ownChannel() {
    return (this.confirmed ??= this.channel().then((channel) =>
      channel.on("close", () => (this.confirmed = undefined)),
    ));
  }
}

/** A dead letter that no queue took is otherwise offered again only after three minutes. */
export function resendDeadLettersAfter(broker: LocalBroker, milliseconds: number) {
  return broker.control(
    "eval",
    `application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, ${milliseconds}).`,
  );
}
