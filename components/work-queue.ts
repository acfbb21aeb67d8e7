import * as pulumi from "@pulumi/pulumi";
import type { WorkQueueDeclaration } from "../model/declaration/arguments";
import type { QueueOutputs } from "../model/declaration/outputs";
import { planWorkQueue } from "../model/plan";
import { declare, resourcesOf } from "./internal/declare";
import { prepare, type VhostArgs } from "./internal/prepare";
import type { Resources } from "./internal/resources";

export interface WorkQueueArgs extends VhostArgs, WorkQueueDeclaration {}

/** A queue, its bindings and its parked queue; with `retry`, backoff for consumers that only reject. */
export class WorkQueue extends pulumi.ComponentResource {
  /** The vhost. */
  readonly vhost: pulumi.Output<string>;
  /** The queue to consume from. */
  readonly name: pulumi.Output<string>;
  /** The queue that keeps its failed messages. */
  readonly parkedQueue?: pulumi.Output<string>;
  /** The exchange that leads back to this queue alone. */
  readonly replayExchange?: pulumi.Output<string>;
  /** What a client must pass if it cannot declare the queue passively. */
  readonly arguments: pulumi.Output<QueueOutputs["arguments"]>;

  constructor(name: string, args: WorkQueueArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const prepared = prepare("WorkQueue", name, args, opts, (input) => planWorkQueue(name, input));
    super(prepared.type, name, {}, prepared.opts);

    const { outputs, vhost, later } = declare(this, prepared);
    this.vhost = vhost;
    this.name = outputs.apply(({ name }) => name);
    this.parkedQueue = later(prepared.plan.outputs.parkedQueue);
    this.replayExchange = later(prepared.plan.outputs.replayExchange);
    this.arguments = outputs.apply((queue) => queue.arguments);
    this.registerOutputs({ vhost });
  }

  get resources(): Resources {
    return resourcesOf(this);
  }
}
