// What a user's rights open, beyond the names that they list.

import { objectsOf } from "../../plan/combine";
import { DEFAULT_EXCHANGE_RESOURCE } from "../../plan/patterns/application";
import { compilePattern } from "../../rabbitmq/routing/pattern";
import { quote } from "../../util/text";
import { defineRule } from "../rule";

const rightsBroad = defineRule({
  id: "rights-broad",
  levels: ["note"],
  summary: "An application that may publish to the default exchange, or delete a queue that keeps failed messages.",
  *find({ plan, queues }) {
    for (const { name, write, configure } of plan ? objectsOf(plan, "permissions") : []) {
      const object = { kind: "user", name } as const;
      if (compilePattern(write)(DEFAULT_EXCHANGE_RESOURCE)) {
        yield {
          level: "note",
          object,
          message: "It may publish to the default exchange, and so to every queue in the vhost.",
          fix: "RabbitMQ has no narrower right. Give what it must not reach a vhost of its own.",
        };
      }
      const mayDelete = compilePattern(configure);
      const holding = queues.find((queue) => queue.isHolding && mayDelete(queue.name));
      if (holding === undefined) continue;
      yield {
        level: "note",
        object,
        cause: holding.name,
        message: `It may delete ${quote(holding.name)}, with the failed messages there.`,
        fix: "Narrow its declares and rights.configure, unless it declares that queue.",
      };
    }
  },
});

export const PERMISSION_RULES = [rightsBroad];
