import * as pulumi from "@pulumi/pulumi";
import type { PrimaryExchangeDeclaration } from "../model/declaration/arguments";
import { planPrimaryExchange } from "../model/plan";
import { declare, resourcesOf } from "./internal/declare";
import { prepare, type VhostArgs } from "./internal/prepare";
import type { Resources } from "./internal/resources";

export interface PrimaryExchangeArgs extends VhostArgs, PrimaryExchangeDeclaration {}

/** An exchange that keeps what it cannot route; or only the policy that makes an existing one do so. */
export class PrimaryExchange extends pulumi.ComponentResource {
  /** The vhost. */
  readonly vhost: pulumi.Output<string>;
  /** The exchange to publish to. */
  readonly name: pulumi.Output<string>;
  /** Its alternate exchange. */
  readonly alternateExchange?: pulumi.Output<string>;
  /** The queues that keep what it cannot route, where this component declares them. */
  readonly unroutableQueues: pulumi.Output<string[]>;
  /** The queues that keep those of them whose own `expiration` has passed. */
  readonly expiredQueues: pulumi.Output<string[]>;

  constructor(name: string, args: PrimaryExchangeArgs, opts?: pulumi.ComponentResourceOptions) {
    const prepared = prepare("PrimaryExchange", name, args, opts, (input) => planPrimaryExchange(name, input));
    super(prepared.type, name, {}, prepared.opts);

    const { outputs, vhost, later } = declare(this, prepared);
    this.vhost = vhost;
    this.name = outputs.apply(({ name }) => name);
    this.alternateExchange = later(prepared.plan.outputs.alternateExchange);
    this.unroutableQueues = outputs.apply(({ unroutableQueues }) => unroutableQueues);
    this.expiredQueues = outputs.apply(({ expiredQueues }) => expiredQueues);
    this.registerOutputs({ vhost });
  }

  get resources(): Resources {
    return resourcesOf(this);
  }
}
