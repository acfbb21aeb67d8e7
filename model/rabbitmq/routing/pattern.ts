// A policy's pattern as the broker reads it: PCRE, unanchored, on bytes. RE2 does the work, in linear time.

import { RE2JS, RE2JSException } from "re2js";

export const LONGEST_PATTERN = 2000;
/** Bounds the work for each byte of a name, which counted repeats would multiply. */
const MOST_INSTRUCTIONS = 2000;

/** Undefined means that only the broker can tell. */
export type NameTest = (name: string) => boolean | undefined;

const LITERAL_START = /^\^((?:[^\\^$.*+?()[\]{}|]|\\[^A-Za-z0-9])*)/;
/** What RE2 accepts and reads in another way than some version of PCRE. */
const OTHER_MEANING = /\\[vpPC0-9]|\\x\{|\{,|\{[\d,]*[ \t]/;
/** What the broker's Latin-1 tables extend beyond ASCII. */
const BY_LOCALE = /\\[wWsSbB]|\[:|\(\?[a-zA-Z-]*i/;
/** RE2 has no lookahead, but the usual `^(?!amq\.)` is two patterns that both start at the first byte. */
const LEADING_LOOKAHEAD = /^\^\(\?([!=])((?:[^()\\[]|\\.|\((?:[^()\\[]|\\.)*\))*)\)([^|]*)$/;
/** The usual way to say "does not contain": `^((?!amq\.).)*$`. */
const WITHOUT = /^\^\((?:\?:)?\(\?!((?:[^()\\[^$|?*{]|\\\W)+)\)\.\)\*\$$/;
const BEYOND_ASCII = /[^ -~]/;

function asBytes(text: string): string {
  return BEYOND_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;
}

function unescaped(literal: string): string {
  return literal.replace(/\\(.)/gs, "$1");
}

/** The only name that a pattern matches, if it is a literal between `^` and `$`. */
export function exactName(pattern: string): string | undefined {
  const [start, literal = ""] = LITERAL_START.exec(pattern) ?? [];
  return start !== undefined && pattern === `${start}$` ? unescaped(literal) : undefined;
}

/** What every name that matches must start with. */
function requiredPrefix(pattern: string): string {
  const [start = "", literal = ""] = LITERAL_START.exec(pattern) ?? [];
  if (pattern.includes("|")) return "";
  // A quantifier makes the last character optional, and PCRE lets a comment or an empty quote come between the two.
  const isComplete = !/^(?:[*?{]|\\[QE]|\(\?#)/.test(pattern.slice(start.length));
  return isComplete ? unescaped(literal) : [...unescaped(literal)].slice(0, -1).join("");
}

function compileBytes(pattern: string): ((bytes: string) => boolean) | undefined {
  const [, absent] = WITHOUT.exec(pattern) ?? [];
  if (absent !== undefined) {
    const contains = compileBytes(absent);
    return contains && ((bytes) => !contains(bytes));
  }
  const [, sign, ahead, rest] = LEADING_LOOKAHEAD.exec(pattern) ?? [];
  if (sign !== undefined && !pattern.includes("\\Q")) {
    const [first, second] = [compileBytes(`^(?:${ahead})`), compileBytes(`^(?:${rest})`)];
    return first && second && ((bytes) => first(bytes) === (sign === "=") && second(bytes));
  }
  try {
    const compiled = RE2JS.compile(pattern);
    return compiled.programSize() > MOST_INSTRUCTIONS ? undefined : (bytes) => compiled.test(bytes);
  } catch (error) {
    if (error instanceof RE2JSException) return undefined;
    throw error;
  }
}

export function compilePattern(pattern: string): NameTest {
  if (pattern.length > LONGEST_PATTERN) return () => undefined;
  if (/^\^?(\.\*)?$/.test(pattern)) return () => true;
  const prefix = requiredPrefix(pattern);
  const withoutBackslashes = pattern.replaceAll("\\\\", "_");
  const test = OTHER_MEANING.test(withoutBackslashes) ? undefined : compileBytes(asBytes(pattern));
  const byLocale = BY_LOCALE.test(withoutBackslashes);
  return (name) => {
    if (!name.startsWith(prefix)) return false;
    if (!BEYOND_ASCII.test(name)) return test?.(name);
    // PCRE's `$` also matches before a final line break.
    return byLocale || name.includes("\n") ? undefined : test?.(asBytes(name));
  };
}
