import * as pulumi from "@pulumi/pulumi";
import type { UnroutableExchangeDeclaration } from "../model/declaration/arguments";
import { planUnroutableExchange } from "../model/plan";
import { declare, resourcesOf } from "./internal/declare";
import { prepare, type VhostArgs } from "./internal/prepare";
import type { Resources } from "./internal/resources";

export interface UnroutableExchangeArgs extends VhostArgs, UnroutableExchangeDeclaration {}

/** A fanout exchange, and the queues that keep what nobody routed. */
export class UnroutableExchange extends pulumi.ComponentResource {
  /** The vhost. */
  readonly vhost: pulumi.Output<string>;
  /** The fanout, to give exchanges as their alternate exchange. */
  readonly name: pulumi.Output<string>;
  /** The queues that keep the messages. */
  readonly queues: pulumi.Output<string[]>;
  /** The queues that keep those of them whose own `expiration` has passed. */
  readonly expiredQueues: pulumi.Output<string[]>;

  constructor(name: string, args: UnroutableExchangeArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const prepared = prepare("UnroutableExchange", name, args, opts, (input) => planUnroutableExchange(name, input));
    super(prepared.type, name, {}, prepared.opts);

    const { outputs, vhost } = declare(this, prepared);
    this.vhost = vhost;
    this.name = outputs.apply(({ name }) => name);
    this.queues = outputs.apply(({ queues }) => queues);
    this.expiredQueues = outputs.apply(({ expiredQueues }) => expiredQueues);
    this.registerOutputs({ vhost });
  }

  get resources(): Resources {
    return resourcesOf(this);
  }
}
