// Cuts the first node of a cluster off from the others, while all of them keep running and serving their clients.
// It takes a wrong Erlang cookie for each peer and drops the connections, so no firewall is involved.

import type { LocalBroker } from "../dev/local-broker";
import { say, waitFor } from "../dev/system";
import type { Nodes } from "./brokers";
import type { Side, Traffic } from "./traffic";

export class Partition {
  private readonly alone: LocalBroker;
  private readonly majority: LocalBroker[];
  /** What each side's publisher had confirmed when the majority took over. */
  private readonly confirmedBefore = new Map<Side, number>();
  private cutAt = 0;

  constructor(
    private readonly nodes: Nodes,
    private readonly traffic: Traffic[],
  ) {
    [this.alone, ...this.majority] = nodes;
  }

  async cut(): Promise<void> {
    await this.forEachPeer("erlang:set_cookie(Peer, cut), erlang:disconnect_node(Peer)");
    this.cutAt = Date.now();
    await waitFor("the majority to lead every queue", () => this.majorityLeads(), 180_000);
    await this.verifyApart();
    for (const side of this.traffic.flatMap(({ sides }) => sides)) this.confirmedBefore.set(side, side.confirmed);
  }

  /** Throws unless the partition has held, with clients at work on both sides of it. */
  async heal(): Promise<void> {
    await this.verifyApart();
    const tally = { confirmed: 0, waiting: 0 };
    for (const [side, before] of this.confirmedBefore) {
      const confirmed = side.confirmed - before;
      if (side.brokers.includes(this.alone)) {
        if (confirmed > 0) throw new Error(`The node that was cut off confirmed ${confirmed} messages.`);
        if (side.unconfirmed === 0) throw new Error("No publisher was waiting on the node that was cut off.");
        tally.waiting += side.unconfirmed;
      } else {
        if (confirmed === 0) throw new Error("The majority confirmed nothing during the partition.");
        tally.confirmed += confirmed;
      }
    }

    await this.forEachPeer("erlang:set_cookie(Peer, erlang:get_cookie())");
    const seconds = Math.round((Date.now() - this.cutAt) / 1000);
    await waitFor(
      "the nodes to meet again",
      async () => (await this.reachedFrom(this.alone)).length === this.nodes.length,
    );
    say(
      `The partition held for ${seconds} s. The majority confirmed ${tally.confirmed} messages, ` +
        `and the other node none of the ${tally.waiting} that it had.`,
    );
  }

  private async verifyApart(): Promise<void> {
    for (const side of [[this.alone], this.majority]) {
      for (const broker of side) {
        const reached = (await this.reachedFrom(broker)).join(", ");
        if (reached !== side.map(({ node }) => node).join(", "))
          throw new Error(`The partition did not hold: ${broker.node} reaches ${reached}.`);
      }
    }
  }

  /** Tries to connect, which a list of the present connections would not. */
  private async reachedFrom(broker: LocalBroker): Promise<string[]> {
    const answer = await broker.control("eval", `[N || N <- ${atoms(this.nodes)}, net_adm:ping(N) =:= pong].`);
    return this.nodes.map(({ node }) => node).filter((node) => answer.includes(node));
  }

  private async majorityLeads(): Promise<boolean> {
    const queues = await Promise.any(
      this.majority.map(({ management }) => management.get<{ leader?: string }[]>(["queues"])),
    );
    return queues.every(({ leader }) => this.majority.some(({ node }) => node === leader));
  }

  private async forEachPeer(expressions: string): Promise<void> {
    await this.alone.control("eval", `[begin ${expressions} end || Peer <- ${atoms(this.majority)}].`);
  }
}

function atoms(brokers: LocalBroker[]): string {
  return `[${brokers.map(({ node }) => `'${node}'`).join(", ")}]`;
}
