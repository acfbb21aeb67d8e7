// Routes that an earlier declaration left in our plumbing.

import { rivalRoutes } from "../../rabbitmq/plumbing";
import { quote } from "../../util/text";
import { defineRule } from "../rule";

const staleRoute = defineRule({
  id: "stale-route",
  levels: ["error"],
  summary:
    "An exchange of our retry or chain plumbing that sends one failed message to several places, as after a lost state or a second import of `definitions` with other delays.",
  // A run removes them, and `status` compares every binding with the stack's.
  onlyIn: ["check"],
  *find({ exchanges, index }) {
    for (const exchange of exchanges) {
      const sets = rivalRoutes(index, exchange).map((routes) =>
        routes
          .map(({ destination }) => quote(destination))
          .sort()
          .join(" and "),
      );
      if (sets.length === 0) continue;
      const places = [...new Set(sets)].sort().join(", and another to ");
      yield {
        level: "error",
        object: exchange,
        cause: exchange.name,
        message: `It sends one failed message to ${places}, so each failure there makes copies.`,
        fix: "Remove the routes that the stack does not declare, with pulumi up or rabbitmq-topology prune --stack.",
      };
    }
  },
});

export const STALE_ROUTE_RULES = [staleRoute];
