import * as pulumi from "@pulumi/pulumi";
import type { RedeliveryChainDeclaration } from "../model/declaration/arguments";
import { planRedeliveryChain } from "../model/plan";
import { declare, resourcesOf } from "./internal/declare";
import { prepare, type VhostArgs } from "./internal/prepare";
import type { Resources } from "./internal/resources";

export interface RedeliveryChainArgs extends VhostArgs, RedeliveryChainDeclaration {}

/** Delayed, bounded retry for consumers that republish a failed message with a count. */
export class RedeliveryChain extends pulumi.ComponentResource {
  /** The vhost. */
  readonly vhost: pulumi.Output<string>;
  /** The exchange to republish to. */
  readonly delayedExchange: pulumi.Output<string>;
  /** The header to raise by one each time. */
  readonly countHeader: pulumi.Output<string>;
  /** The count at which a message stops. */
  readonly limit: pulumi.Output<number>;
  /** The queue where it stops. */
  readonly unprocessedQueue: pulumi.Output<string>;

  constructor(name: string, args: RedeliveryChainArgs, opts?: pulumi.ComponentResourceOptions) {
    const prepared = prepare("RedeliveryChain", name, args, opts, planRedeliveryChain);
    super(prepared.type, name, {}, prepared.opts);

    const { outputs, vhost } = declare(this, prepared);
    this.vhost = vhost;
    this.delayedExchange = outputs.apply(({ delayedExchange }) => delayedExchange);
    this.countHeader = outputs.apply(({ countHeader }) => countHeader);
    this.limit = outputs.apply(({ limit }) => limit);
    this.unprocessedQueue = outputs.apply(({ unprocessedQueue }) => unprocessedQueue);
    this.registerOutputs({ vhost });
  }

  get resources(): Resources {
    return resourcesOf(this);
  }
}
