import type { Finding, PREVIEW_RULES } from "../check/finding";
import type { Definitions, User } from "../rabbitmq/definitions";
import type { Plan } from "../plan";
import type { VhostIndex } from "../rabbitmq/routing/vhost";

/** What a broker holds before a run changes anything. */
export interface BrokerFacts {
  /** Empty where the vhost does not exist. */
  definitions: Definitions;
  hasVhost: boolean;
  /** The vhost has a description, tags or a default queue type, which creating it again would erase. */
  vhostHasSettings: boolean;
  exchangeTypes: string[];
  /** Undefined where they were not needed, or may not be read. */
  users?: User[];
  /** The user that deploys. */
  deployer: string;
}

/** One plan, beside the broker as it is and as the run will leave it. */
export interface Situation {
  plan: Plan;
  /** Every plan of the run in this vhost, this one included. */
  plans: Plan[];
  after: VhostIndex;
  /** Both undefined where the broker was not read. */
  facts?: BrokerFacts;
  before?: VhostIndex;
}

export interface LiveFinding extends Pick<Finding, "level" | "name" | "message" | "fix" | "policies"> {
  rule: (typeof PREVIEW_RULES)[number] | "policy-shadowed" | "policy-tie" | "cannot-tell";
  kind: string;
  /** Something that the component depends on may yet create it. */
  isAbsence?: boolean;
}
