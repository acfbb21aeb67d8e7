// Whether one message can take two routes. Patterns are compared exactly.

import { Budget, type Spend } from "../../util/budget";
import { cached } from "../../util/collections";
import type { Binding } from "../definitions";
import { BindingIndex } from "./binding-index";
import { MATCHERS } from "./matchers";
import { EVERYTHING, intersect, plainestOf, type Region, regionsOf } from "./regions";
import type { Message } from "./router";
import type { RoutingNode, VhostIndex } from "./vhost";

const STEPS = { shared: 2_000_000, own: 1000, mostForOne: 200_000 };

/** A plugin's exchange may send a message anywhere. */
const typeOf = ({ routingType = "" }: RoutingNode) => (MATCHERS.has(routingType) ? routingType : "fanout");

export class Overlaps {
  private readonly indexes = new Map<RoutingNode, BindingIndex>();
  private readonly budget = new Budget(STEPS.shared, STEPS.own, STEPS.mostForOne);

  constructor(private readonly index: VhostIndex) {}

  /** Whether some message matches this binding and one of an exchange's. Undefined if that takes too long to tell. */
  meets(binding: Binding, exchange: RoutingNode): boolean | undefined {
    const source = this.index.exchanges.get(binding.source);
    return this.budget.attempt((spend) =>
      regionsOf(source && typeOf(source), binding).some((region) => this.taking(exchange, region, spend).length > 0),
    );
  }

  /** A message for each two bindings of an exchange that both match it and lead to different places, until `accept` takes one. */
  findShared<Found>(exchange: RoutingNode, accept: (message: Message) => Found | undefined): Found | undefined {
    return this.budget.attempt((spend) => {
      for (const binding of exchange.outgoing) {
        for (const region of regionsOf(typeOf(exchange), binding)) {
          for (const [piece, bindings] of this.taking(exchange, region, spend)) {
            if (bindings.every(({ destination }) => destination === binding.destination)) continue;
            const [plainest] = plainestOf(piece, "anything", 0, spend);
            const { words, headers } = plainest ?? piece;
            const found = accept({
              exchange: exchange.name,
              key: words.join("."),
              ...(Object.keys(headers).length > 0 && { headers }),
            });
            if (found !== undefined) return found;
          }
        }
      }
      return undefined;
    });
  }

  /** An exchange that can send one message both to `start` and somewhere else. In doubt, the nearest that may. */
  forkBefore(start: RoutingNode): RoutingNode | undefined {
    const search = (spend: Spend) => {
      const places = new Map([[`${start.name} ${EVERYTHING.id}`, { place: start, region: EVERYTHING }]]);
      for (const { place, region } of places.values()) {
        for (const binding of place.incoming) {
          const source = this.index.exchanges.get(binding.source);
          if (source === undefined) continue;
          for (const piece of regionsOf(typeOf(source), binding).flatMap((own) => intersect(region, own, spend))) {
            const others = this.taking(source, piece, spend).flatMap(([, bindings]) => bindings);
            if (others.some((other) => this.index.destinationOf(other) !== place)) return source;
            places.set(`${source.name} ${piece.id}`, { place: source, region: piece });
          }
        }
      }
      return null;
    };
    const fork = this.budget.attempt(search);
    return fork === undefined ? this.index.exchanges.get(start.incoming[0]?.source ?? "") : (fork ?? undefined);
  }

  /** Each part of a region that some of an exchange's bindings match, with those. */
  private taking(exchange: RoutingNode, region: Region, spend: Spend): [Region, Binding[]][] {
    const bindings = cached(this.indexes, exchange, () => new BindingIndex(typeOf(exchange), exchange.outgoing));
    return bindings.meet(region, spend);
  }
}
