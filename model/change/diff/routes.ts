// Which messages reach other queues than before, for each exchange that applications publish to.

import type { Binding } from "../../rabbitmq/definitions";
import { Budget } from "../../util/budget";
import type { BindingSummary, Difference, Doubt, RouteChange } from "./difference";
import { Prober, SIDE_NAMES, SearchContext } from "./probes";
import { detailedChanges, plainChanges, routeChangeOf, type ScopedChange } from "./scopes";
import { type SearchResult, Search } from "./search";
import type { Sides } from "./sides";

/** A step is about one hop of one message, or one pair of patterns. */
const SEARCH_STEPS = { forVhost: 1_000_000, forEachBinding: 200, forEachExchange: 1000 };

/** Running out of these loses no finding: a change then has an example, and no list of exceptions. */
const detailBudget = () => new Budget(300_000, 100, 50_000);

export function compareRoutes(sides: Sides, details = detailBudget()): Pick<Difference, "changes" | "doubts"> {
  const entries = [...sides.rerouted].filter((name) => sides.before.isEntry(name) || sides.after.isEntry(name)).sort();
  if (entries.length === 0) return { changes: [], doubts: [] };

  const context = new SearchContext(sides);
  const searches = SIDE_NAMES.map((side) => new Search(context, side));
  const bindings = Math.max(...SIDE_NAMES.map((side) => sides[side].router.index.definitions.bindings.length));
  const { forVhost, forEachBinding, forEachExchange } = SEARCH_STEPS;
  const budget = new Budget(forVhost + forEachBinding * bindings, forEachExchange);
  const doubts = new Map<string, string>();

  const changes = entries.flatMap((entry) => {
    const prober = new Prober(context, entry);
    const result: SearchResult = { regions: new Map(), doubts };
    const finished = budget.attempt((spend) => searches.map((search) => search.from(prober, result, spend)));
    if (finished === undefined) doubts.set(entry, "its bindings overlap in too many ways to compare them all");
    return changesIn(result, prober, details);
  });
  return { changes, doubts: [...doubts.keys()].sort().map((name) => doubtOf(sides, name, doubts.get(name) ?? "")) };
}

function changesIn({ regions }: SearchResult, prober: Prober, details: Budget): RouteChange[] {
  const changes = new Map<string, ScopedChange>();
  for (const region of regions.values()) {
    // The search has routed the plainest messages, so they cost nothing more.
    const found =
      details.attempt((spend) => detailedChanges(prober, region, spend)) ??
      plainChanges(prober, region, () => undefined);
    for (const change of found) {
      const identity = JSON.stringify([change.region.id, change.probe.region.id]);
      // What one region implies may be all that another has to say.
      if (changes.get(identity)?.isImplied !== false) changes.set(identity, change);
    }
  }
  return [...changes.values()].map(routeChangeOf).sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
}

function doubtOf({ before, after }: Sides, exchange: string, reason: string): Doubt {
  const summary = ({ destination, routingKey, arguments: table }: Binding): BindingSummary => ({
    destination,
    key: routingKey,
    ...(Object.keys(table).length > 0 && { arguments: table }),
  });
  const [unbound = [], bound = []] = [before, after].map((side) => side.ownBindings.get(exchange)?.map(summary));
  return { exchange, reason, bound, unbound };
}
