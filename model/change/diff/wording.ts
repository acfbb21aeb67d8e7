// A difference as a few lines for a reviewer, the worst first.

import type { Value } from "../../rabbitmq/definitions";
import { groupBy, without } from "../../util/collections";
import { formatDuration } from "../../util/duration";
import { counted, quote } from "../../util/text";
import type {
  BindingSummary,
  Difference,
  Doubt,
  PermissionChange,
  RouteChange,
  Selection,
  SettingChange,
} from "./difference";

export interface WordingOptions {
  /** Also say what is true only while a run makes the change. */
  duringRun?: boolean;
  /** The most lines, the last of which counts the rest. With `Infinity` nothing is left out or summed up. */
  most?: number;
  /** How a name, key or value is written, if not as plain text. It is given text that is safe for a terminal. */
  code?: (text: string) => string;
}

const MOST_LINES = 20;
const MOST_NAMES = 3;
/** More routes than this that only feed new queues are summed up. */
const MOST_ADDITIONS = 5;
/** Longer than this together, two patterns are of no use in a sentence. */
const LONGEST_PATTERNS = 80;

const DURATIONS = /(^|-)(delays|ttl|expires|timeout)$|^delayed-retry-m/;
const SETTING_NAMES = new Map([
  ["tags", "tags change"],
  ["topic-permissions", "topic permissions change"],
  ["retry-delays", "retry delays change"],
  ["delays", "delays change"],
  ["stopped-counts", "stopped counts change"],
]);
const VERBS = { configure: "configure", write: "write to", read: "read" };

interface Rerouting extends RouteChange {
  lost: string[];
  gained: string[];
}

const allOf = <Item>(items: Item[], pick: (item: Item) => string[]) => [...new Set(items.flatMap(pick))].sort();

class Wording {
  private readonly isWhole: boolean;

  constructor(
    private readonly difference: Difference,
    private readonly options: WordingOptions,
  ) {
    this.isWhole = options.most === Infinity;
  }

  lines(): string[] {
    const { changes, doubts, settings, permissions, queues, exchanges } = this.difference;
    const [closed, opened, added] = [new Set(exchanges.removed), new Set(exchanges.added), new Set(queues.added)];
    const moves = changes
      .filter(({ implied }) => !implied)
      .map((change) => ({
        ...change,
        lost: without(change.before, change.after),
        gained: without(change.after, change.before),
      }));
    const kinds = groupBy(moves, ({ exchange, after, lost, gained, caught }) => {
      if (closed.has(exchange)) return "refused";
      if (after.length === 0) return "dropped";
      if (gained.length === 0 || without(lost, caught.before).length > 0) return "lost";
      return opened.has(exchange) || gained.every((queue) => added.has(queue)) ? "addition" : "gained";
    });
    const routes = (kind: "dropped" | "lost" | "gained" | "addition") => this.routes(kinds.get(kind) ?? [], opened);
    const refused = groupBy(kinds.get("refused") ?? [], ({ exchange }) => exchange);
    const additions = kinds.get("addition") ?? [];
    return [
      ...routes("dropped"),
      ...exchanges.removed.map((name) => this.closed(name, refused.get(name) ?? [])),
      ...doubts.map((doubt) => this.doubt(doubt)),
      ...this.objects(queues.removed, "queue", "removed"),
      ...routes("lost"),
      ...this.settings(settings),
      ...routes("gained"),
      ...(additions.length > MOST_ADDITIONS && !this.isWhole ? this.additions(additions) : routes("addition")),
      ...this.permissions(permissions),
      ...this.objects(exchanges.added, "exchange", "new"),
      ...this.objects(queues.added, "queue", "new"),
    ];
  }

  /** Bare, unless it could then be taken for part of the sentence. */
  private readonly name = (text: string): string => {
    const shown = /^[^\s\p{C}",;\\]+$/u.test(text) ? text : quote(text);
    return this.options.code?.(shown) ?? shown;
  };

  private list<Item>(items: Item[], write: (item: Item) => string): string {
    const count = this.isWhole || items.length <= MOST_NAMES + 1 ? items.length : MOST_NAMES;
    const parts = items.slice(0, count).map(write);
    if (count < items.length) parts.push(`${(items.length - count).toLocaleString("en-US")} more`);
    return parts.length > 1 ? `${parts.slice(0, -1).join(", ")} and ${parts.at(-1)}` : parts.join("");
  }

  private names(names: string[]): string {
    return this.list(names, this.name);
  }

  private json(value: Value): string {
    return this.options.code?.(quote(value)) ?? quote(value);
  }

  private objects(names: string[], noun: string, state: string): string[] {
    if (names.length <= 1) return names.map((name) => `${noun} ${this.name(name)} is ${state}`);
    return [`${counted(names.length, noun)} are ${state}: ${this.names(names)}`];
  }

  private selection({ key = "", pattern, headers = {} }: Selection): string {
    const conditions = Object.entries(headers).map(
      ([name, value]) => this.name(name) + (value === null ? "" : ` = ${this.json(value)}`),
    );
    if (pattern === "#") return conditions.length === 0 ? "any key" : `a message with ${conditions.join(" & ")}`;
    // To a direct exchange a wildcard is a plain word.
    const isLikePattern = pattern === undefined && /(^|\.)[*#](\.|$)/.test(key);
    const keys = (isLikePattern ? "the very key " : "") + this.name(pattern ?? key);
    return conditions.length === 0 ? keys : `${keys} with ${conditions.join(" & ")}`;
  }

  private scope({ scope, key, headers }: RouteChange): string {
    const whole = this.selection(scope);
    const exception = ({ headers: all = {}, ...keys }: Selection) => {
      const added = Object.entries(all).filter(([name, value]) => scope.headers?.[name] !== value);
      return this.selection({ ...keys, headers: Object.fromEntries(added) }).replace(/^a message with/, "one with");
    };
    if (scope.except) return `${whole} (except ${this.list(scope.except, exception)})`;
    if (!scope.inPart || scope.pattern === undefined) return whole;
    const example = this.selection({ key, headers });
    if (scope.pattern !== "#") return `${whole} (for keys such as ${example})`;
    return scope.headers ? `${whole} (for some keys and other headers)` : `a key such as ${example}`;
  }

  /** One line for the keys of an exchange that fare alike. */
  private routes(moves: Rerouting[], opened: Set<string>): string[] {
    const alike = groupBy(moves, ({ exchange, lost, gained, after, before, caught, certain }) =>
      JSON.stringify([exchange, lost, gained, lost.length > 0 ? after : before.length > 0, caught, certain]),
    );
    return [...alike.values()].flatMap((group) => {
      const scopes = [...new Set(group.map((move) => this.scope(move)))];
      const [first] = group as [Rerouting];
      const subject = `${this.name(first.exchange)} / ${this.list(scopes, String)}`;
      return `${subject} ${this.fate(first, scopes.length > 1, opened.has(first.exchange))}`;
    });
  }

  private fate({ before, after, lost, gained, caught, certain }: Rerouting, isPlural: boolean, isNew: boolean): string {
    const [reaches, it, them, was] = isPlural ? ["reach", "they", "them", "were"] : ["reaches", "it", "it", "was"];
    const unless = certain ? "" : ", unless a route that is not known here takes " + them;
    const [unbound, bound] = [without(lost, caught.before), without(gained, caught.after)];
    if (lost.length === 0) {
      const now = bound.length > 0 ? `now ${reaches}` : "will be kept in";
      return `${now} ${this.names(gained)}${before.length === 0 && certain && !isNew ? `; ${it} ${was} dropped` : ""}`;
    }
    if (unbound.length === 0 && bound.length > 0) {
      return `now ${reaches} ${this.names(gained)}, so ${this.names(lost)} no longer ${lost.length > 1 ? "catch" : "catches"} ${them}`;
    }

    const start = `no longer ${reaches} ${this.names(lost)}; ${it}`;
    if (after.length === 0) return `${start} will be dropped${unless}`;
    if (gained.length === 0) {
      const isTaken = caught.after.length === 0;
      return `${start} still ${reaches} ${this.names(after)}${isTaken ? `, so no unroutable queue gets ${them}` : ""}`;
    }
    const overlaps = this.options.duringRun && (bound.length > 0 || unbound.length === 0);
    const both = `, and ${lost.length + gained.length > 2 ? "all" : "both"} ${bound.length > 0 ? "get" : "may get"} ${them} during the run`;
    return `${start} ${bound.length > 0 ? `now ${reaches}` : "will be kept in"} ${this.names(gained)}${overlaps ? both : ""}`;
  }

  private additions(moves: Rerouting[]): string[] {
    const [sources, targets] = [allOf(moves, ({ exchange }) => [exchange]), allOf(moves, ({ gained }) => gained)];
    const catchers = allOf(moves, ({ lost }) => lost);
    const relieved = `, so ${this.names(catchers)} no longer ${catchers.length > 1 ? "catch" : "catches"} them`;
    return [
      `${counted(moves.length, "new route")} lead from ${this.names(sources)} to ${this.names(targets)}${catchers.length > 0 ? relieved : ""}`,
    ];
  }

  private closed(exchange: string, moves: Rerouting[]): string {
    const reached = allOf(moves, ({ before }) => before);
    return `exchange ${this.name(exchange)} can no longer be published to${reached.length > 0 ? `; it reached ${this.names(reached)}` : ""}`;
  }

  private doubt({ exchange, reason, bound, unbound }: Doubt): string {
    const binding = ({ key, arguments: table, destination }: BindingSummary) =>
      `${table ? this.json(table) : this.name(key)} to ${this.name(destination)}`;
    return [
      `cannot tell all that changes at ${this.name(exchange)}, since ${this.options.code ? reason.replace(/"(?:[^"\\]|\\.)*"/g, this.options.code) : reason}`,
      ...(unbound.length > 0 ? [`it no longer binds ${this.list(unbound, binding)}`] : []),
      ...(bound.length > 0 ? [`it now binds ${this.list(bound, binding)}`] : []),
    ].join("; ");
  }

  private value(setting: string, value: Value, separator = ", "): string {
    if (value === null) return "none";
    if (Array.isArray(value)) return value.map((item) => this.value(setting, item, " and ")).join(separator);
    if (typeof value === "number") return DURATIONS.test(setting) && value > 0 ? formatDuration(value) : String(value);
    if (typeof value === "string") return setting === "stopped-counts" ? value : this.name(value);
    return this.json(value);
  }

  private settingsOfOne(changes: SettingChange[]): string {
    const change = (name: string) => changes.find(({ setting }) => setting === name);
    const [entry, limit, counts] = ["delayed-exchange", "limit", "stopped-counts"].map(change);
    if (entry?.after === null) return "the chain is removed";
    if (entry?.before === null) {
      const terms = ["limit", "delays"].flatMap((name) => change(name) ?? []);
      return `the chain is new, with ${terms.map(({ setting, after }) => `${setting} ${this.value(setting, after)}`).join(" and ")}`;
    }
    const followsLimit = (["before", "after"] as const).every(
      (side) => limit && counts && quote(counts[side]) === quote([`${quote(limit[side])}+`]),
    );
    return changes
      .filter((one) => one !== counts || !followsLimit)
      .map(({ setting, before, after }) => {
        const subject = SETTING_NAMES.get(setting) ?? `${setting} changes`;
        return `${subject} from ${this.value(setting, before)} to ${this.value(setting, after)}`;
      })
      .join("; ");
  }

  /** One line for each object, which those that change alike share. */
  private settings(changes: SettingChange[]): string[] {
    const objects = [...groupBy(changes, ({ kind, name }) => `${kind} ${name}`).values()].map((own) => {
      const [{ kind, name }] = own as [SettingChange];
      return { kind, name, text: this.settingsOfOne(own) };
    });
    return [...groupBy(objects, ({ kind, text }) => kind + text).values()].map((alike) => {
      const [{ kind, text }] = alike as [(typeof objects)[number]];
      const prefix = { queue: "", exchange: "exchange ", chain: "redelivery to ", user: "user ", vhost: "vhost " }[
        kind
      ];
      return `${prefix}${this.names(alike.map(({ name }) => name))}: ${text}`;
    });
  }

  private permissions(changes: PermissionChange[]): string[] {
    const users = [...groupBy(changes, ({ user }) => user)];
    const isNew = ([, own]: (typeof users)[number]) => own.every(({ before }) => before === null);
    const newcomers = users.filter(isNew).map(([user]) => user);
    const isSummed = newcomers.length > MOST_NAMES && !this.isWhole;
    const lines = (isSummed ? users.filter((user) => !isNew(user)) : users).map(([user, own]) => {
      const parts = own.flatMap(({ right, before, after, granted, revoked }) => {
        const isNamed = granted.length + revoked.length > 0;
        if (!isNamed && !this.isWhole && `${before}${after}`.length > LONGEST_PATTERNS)
          return `has another ${right} pattern`;
        if (!isNamed)
          return `has its ${right} pattern changed from ${this.value(right, before)} to ${this.value(right, after)}`;
        return [
          ...(revoked.length > 0 ? [`may no longer ${VERBS[right]} ${this.names(revoked)}`] : []),
          ...(granted.length > 0 ? [`may now ${VERBS[right]} ${this.names(granted)}`] : []),
        ];
      });
      return `user ${this.name(user)} ${parts.join("; ")}`;
    });
    return isSummed
      ? [...lines, `${counted(newcomers.length, "user")} get permissions: ${this.names(newcomers)}`]
      : lines;
  }
}

/** Empty if nothing changes. */
export function describeDifference(difference: Difference, options: WordingOptions = {}): string[] {
  const { most = MOST_LINES } = options;
  const lines = new Wording(difference, options).lines();
  if (lines.length <= most) return lines;
  const shown = lines.slice(0, Math.max(0, most - 1));
  return [...shown, `and ${(lines.length - shown.length).toLocaleString("en-US")} more`];
}
