import type { Policy } from "../rabbitmq/definitions";
import { describeSource, type Setting } from "../rabbitmq/routing/policies";
import type { Example, Level, Named } from "./finding";
import type { CheckContext } from "./context";

/** What a rule says about one object. Those of one level and cause become one finding. */
export interface RuleMatch {
  level: Level;
  object: Named;
  /** Left out where the cause is one habit, such as never setting an alternate exchange. */
  cause?: string;
  message: string;
  fix: string;
  example?: Example;
  policies?: Policy[];
}

export interface Rule {
  /** Stable, since declarations accept findings by it. */
  id: string;
  find(context: CheckContext): Iterable<RuleMatch>;
}

/** Puts a flaw down to the policy that a setting comes from, if it does, and to whatever else tells causes apart. */
export function causedBy(setting: Setting, detail = ""): Pick<RuleMatch, "cause" | "policies"> {
  const { from, policy } = setting;
  return { cause: `${describeSource(setting)} ${detail}`, policies: from === "policy" && policy ? [policy] : [] };
}
