// Finds every queue that stops or starts getting some message, and every message that comes to be dropped.
//
// A queue that gets a message on one side alone does so by a path that the other side breaks: it lacks one of the path's
// steps, or has a new binding where the path takes an alternate exchange. The bindings on such a path give a region, and
// its plainest messages show the difference if any message does, since they match the fewest other bindings. Matching
// fewer can hide it in one way only, by falling through to an alternate exchange, and `examine` follows that up.

import type { Binding } from "../../rabbitmq/definitions";
import type { RoutingNode } from "../../rabbitmq/routing/vhost";
import { cached } from "../../util/collections";
import { quote } from "../../util/text";
import type { Spend } from "../../util/budget";
import { differs, type Prober, type SideName, type SearchContext } from "./probes";
import { EVERYTHING, type Region } from "../../rabbitmq/routing/regions";

interface Step {
  exchange: string;
  region: Region;
  /** The other side breaks the path that led here. */
  isBroken: boolean;
}

export interface SearchResult {
  /** By id. Each has a plainest message that is routed differently. */
  regions: Map<string, Region>;
  /** Why an exchange could not be followed, by its name. */
  doubts: Map<string, string>;
}

/** Looks for what one side delivers and the other does not. */
export class Search {
  private readonly other: SideName;
  private readonly own: Set<Binding>;
  private readonly towardChanges = new Map<RoutingNode, Binding[]>();
  private readonly toExchanges = new Map<RoutingNode, Binding[]>();

  constructor(
    private readonly context: SearchContext,
    private readonly side: SideName,
  ) {
    this.other = side === "before" ? "after" : "before";
    this.own = new Set([...context.sides[side].ownBindings.values()].flat());
  }

  from(prober: Prober, result: SearchResult, spend: Spend): void {
    const { sides } = this.context;
    const isOpen = (side: SideName) => {
      const entry = sides[side].exchange(prober.entry);
      return entry !== undefined && !entry.properties.internal;
    };
    if (!isOpen(this.side)) return;

    const steps = new Map<string, Step>();
    const go = (exchange: string, region: Region, isBroken: boolean) => {
      if (isBroken || sides.rerouted.has(exchange))
        steps.set(`${isBroken} ${quote(exchange)} ${region.id}`, { exchange, region, isBroken });
    };
    go(prober.entry, EVERYTHING, !isOpen(this.other));

    for (const { exchange, region, isBroken } of steps.values()) {
      const node = sides[this.side].exchange(exchange);
      if (node === undefined) continue;
      const doubt = this.doubtAt(node);
      if (doubt !== undefined) result.doubts.set(exchange, doubt);
      if (sides[this.side].router.matcherOf(node) === undefined) continue;

      const followed = isBroken ? node.outgoing : this.leadingToChanges(node);
      for (const [piece, bindings] of this.meet(this.side, followed, region, spend)) {
        spend(bindings.length);
        for (const binding of bindings) {
          if (binding.destinationType === "queue") this.examine(prober, piece, binding.destination, result, spend);
          else go(binding.destination, piece, isBroken || this.own.has(binding));
        }
      }

      const alternate = node.fallbackName;
      if (alternate === undefined) continue;
      const isCut = isBroken || !sides.hasSameAlternate(exchange);
      go(alternate, region, isCut);
      const rivals = isCut ? undefined : sides[this.other].ownBindings.get(exchange);
      for (const [piece] of rivals ? this.meet(this.other, rivals, region, spend) : []) go(alternate, piece, true);
    }
  }

  private doubtAt(node: RoutingNode): string | undefined {
    if (node.type === undefined) return "it is declared elsewhere, and its type is not given";
    if (this.context.sides[this.side].router.matcherOf(node) === undefined)
      return `a plugin decides how its type, ${quote(node.type)}, routes`;
    return node.fallback.doubt && `its alternate exchange is uncertain: ${node.fallback.doubt}`;
  }

  private leadingToChanges(node: RoutingNode): Binding[] {
    const { rerouted } = this.context.sides;
    const leads = (binding: Binding) =>
      this.own.has(binding) || (binding.destinationType === "exchange" && rerouted.has(binding.destination));
    return cached(this.towardChanges, node, () => node.outgoing.filter(leads));
  }

  private meet(side: SideName, bindings: Binding[], region: Region, spend: Spend): [Region, Binding[]][] {
    return bindings.length === 0 ? [] : this.context.indexOf(side, bindings).meet(region, spend);
  }

  /** `start` is a region whose messages may reach `queue` on this side alone. */
  private examine(prober: Prober, start: Region, queue: string, result: SearchResult, spend: Spend): void {
    const regions = new Map([[start.id, start]]);
    for (const region of regions.values()) {
      const blockers = new Set<Binding[]>();
      for (const probe of prober.probe(region, spend)) {
        spend(1);
        if (!probe[this.side].queues.has(queue)) continue;
        const { queues, caught, unmatchedAt } = probe[this.other];
        if (differs(probe) && !queues.has(queue)) result.regions.set(region.id, region);

        // Any binding could keep a message from the alternate that leads to this queue. One to an exchange could drop it.
        const mayBeDropped = this.other === "after" && queues.size > 0 && caught.size === queues.size;
        for (const node of unmatchedAt) {
          if (caught.has(queue)) blockers.add(node.outgoing);
          else if (mayBeDropped) blockers.add(this.leadingToExchanges(node));
        }
      }
      for (const bindings of blockers) {
        for (const [piece] of this.meet(this.other, bindings, region, spend)) regions.set(piece.id, piece);
      }
    }
  }

  private leadingToExchanges(node: RoutingNode): Binding[] {
    const leads = ({ destinationType }: Binding) => destinationType === "exchange";
    return cached(this.toExchanges, node, () => node.outgoing.filter(leads));
  }
}
