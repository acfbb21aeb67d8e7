// A vhost's graph, with what it shows of each queue's role.

import { type QueueRole, RoutingNode, VhostGraph } from "./graph";
import { findLadders, type Ladders } from "./ladder";
import { findQueueRoles } from "./queue-roles";

export { describeObject, type ObjectName, RoutingNode } from "./graph";

export class VhostIndex extends VhostGraph {
  private roles?: Map<string, QueueRole>;
  private foundLadders?: Ladders;

  get queueRoles(): ReadonlyMap<string, QueueRole> {
    return (this.roles ??= findQueueRoles(this));
  }

  get ladders(): Ladders {
    return (this.foundLadders ??= findLadders(this));
  }

  /** The queues that are worth watching, since they stay, in order of name. */
  get lastingQueues(): [RoutingNode, QueueRole][] {
    return [...this.queues.values()]
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .flatMap((queue) =>
        queue.role && !["temporary", "paused"].includes(queue.role.role) ? [[queue, queue.role]] : [],
      );
  }
}
