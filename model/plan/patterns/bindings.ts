// The bindings that users list, and the exchanges that those may name.

import type { BindingArgs, ExchangeSettings } from "../../declaration/arguments";
import { BUILT_IN_EXCHANGES, type Table } from "../../rabbitmq/definitions";
import type { BindingTarget, Planner } from "../planner";
import { nearest, quote } from "../../util/text";

/** A topology's exchanges. Undefined for a component on its own, where every other exchange is someone else's. */
export type Listed = ReadonlyMap<string, ExchangeSettings> | undefined;

/** Notes that a declaration counts on an exchange, and refuses a name that nothing accounts for. */
export function useExchange(planner: Planner, listed: Listed, name: string, existing: boolean | undefined): void {
  if (listed?.has(name)) return;
  if (listed === undefined || existing || BUILT_IN_EXCHANGES.has(name)) return planner.refer("exchange", name);
  const meant = nearest(name, [...listed.keys()]);
  planner
    .at("exchange")
    .problem(
      `There is no exchange ${quote(name)} in this topology. ${meant === undefined ? "" : `Did you mean ${quote(meant)}? `}` +
        "List it under exchanges, or set existing: true here if it is someone else's.",
    );
}

export function planBindings(planner: Planner, listed: Listed, to: BindingTarget, bindings: BindingArgs[] = []): void {
  for (const [index, binding] of bindings.entries()) {
    const here = planner.at("bindings", index);
    useExchange(here, listed, binding.exchange, binding.existing);
    if (binding.keys !== undefined) here.refuse(binding, ["key"], "Give either key or keys.");

    const type = listed?.get(binding.exchange)?.type ?? BUILT_IN_EXCHANGES.get(binding.exchange);
    if (type === "direct" || type === "topic" || type === "fanout") {
      here.refuse(
        binding,
        ["headers"],
        `${quote(binding.exchange)} is a ${type} exchange, which ignores headers. Remove them.`,
      );
    } else if (type === "headers" && (binding.key || binding.keys)) {
      here.refuse(
        binding,
        ["key", "keys"],
        `${quote(binding.exchange)} is a headers exchange, which ignores keys. Use headers.`,
      );
    }

    const table = { ...binding.arguments, ...headerConditions(here, binding) };
    for (const key of binding.keys ?? [binding.key ?? ""])
      here.bind(binding.exchange, to, { isListed: true }, table, key);
  }
}

function headerConditions(planner: Planner, binding: BindingArgs): Table {
  const { headers = {}, match = "all" } = binding;
  const names = Object.keys(headers);
  if (names.length === 0) {
    planner.refuse(binding, ["match"], "There are no headers to match. Add headers, or remove this.");
    return {};
  }
  if (names.includes("x-match")) planner.at("headers", "x-match").problem("This has its own setting. Use match.");
  // Without the suffix the broker skips every x- header, and the binding matches more than it says.
  const suffix = names.some((name) => name.startsWith("x-")) ? "-with-x" : "";
  return { ...headers, "x-match": match + suffix };
}

/** Clients send numbers as integers or as strings, and a headers exchange tells the two apart. */
export function numberConditions(header: string, number: number): Table[] {
  return [number, String(number)].map((value) => allOf({ [header]: value }));
}

/** The arguments of a binding that needs all of these headers, `x-` ones included. */
export function allOf(headers: Table): Table {
  return Object.assign({}, headers, { "x-match": "all-with-x" });
}
