import type { Rule } from "../rule";
import { BINDING_RULES } from "./bindings";
import { BROKER_RULES } from "./broker";
import { CHANGE_RULES } from "./changes";
import { DEAD_LETTER_RULES } from "./dead-letters";
import { DRIFT_RULES } from "./drift";
import { EXCHANGE_RULES } from "./exchanges";
import { MOVE_RULES } from "./moves";
import { NAME_RULES } from "./names";
import { PARKING_RULES } from "./parking";
import { PERMISSION_RULES } from "./permissions";
import { PLAIN_RESOURCE_RULES } from "./plain-resources";
import { POLICY_RULES } from "./policies";
import { POLICY_RANK_RULES } from "./policy-ranks";
import { QUEUE_RULES } from "./queues";
import { RETRY_RULES } from "./retries";
import { STALE_ROUTE_RULES } from "./stale-routes";

/** By their headings in the docs. Findings of one level come in this order, so causes stand before their effects. */
export const RULES_BY_TOPIC = {
  "What the broker can do": BROKER_RULES,
  Changes: [...MOVE_RULES, ...CHANGE_RULES],
  "Plain resources": PLAIN_RESOURCE_RULES,
  Names: NAME_RULES,
  "Parking by policy": PARKING_RULES,
  Drift: DRIFT_RULES,
  "Which policy applies": POLICY_RANK_RULES,
  Bindings: [...BINDING_RULES, ...STALE_ROUTE_RULES],
  Exchanges: EXCHANGE_RULES,
  "Dead letters": [...DEAD_LETTER_RULES, ...RETRY_RULES],
  Queues: QUEUE_RULES,
  Policies: POLICY_RULES,
  Permissions: PERMISSION_RULES,
};

export type RuleId = (typeof RULES_BY_TOPIC)[keyof typeof RULES_BY_TOPIC][number]["id"];

export const RULES: readonly Rule<RuleId>[] = Object.values(RULES_BY_TOPIC).flat();
