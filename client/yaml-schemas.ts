// What a value without quotes means, which differs between Pulumi's own files and all others.

import * as yaml from "js-yaml";

/** YAML 1.2 with `<<`. A date stays text. */
export const USUAL_YAML = yaml.CORE_SCHEMA.extend({
  implicit: [new yaml.Type("tag:yaml.org,2002:merge", { kind: "scalar", resolve: (text) => text === "<<" })],
});

const NUMBER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o[0-7]+|\d+(?:\.\d*)?(?:e[-+]?\d+)?)$/i;
const TIME = /^(\d{4})-(\d\d?)-(\d\d?)(?:[Tt ](\d\d?):(\d\d?):(\d\d?)(\.\d+)?(Z|[-+]\d\d:\d\d)?)?$/;

const digitsOf = (text: string) => (/^[-+\d]/.test(text) ? NUMBER.exec(text.replaceAll("_", "")) : null);

function toNumber(text: string): number {
  const [, sign, digits = ""] = digitsOf(text) ?? [];
  return (sign === "-" ? -1 : 1) * Number(digits.replace(/^0(?=[0-7]+$)/, "0o"));
}

function toGoTime(text: string): string {
  const [, year, ...parts] = TIME.exec(text) ?? [];
  const [month, day, hour, minute, second] = parts.map((part = "0") => part.padStart(2, "0"));
  const [fraction = "", zone = "Z"] = parts.slice(5);
  const offset = zone === "Z" ? "+0000 UTC" : `${zone} ${zone}`.replaceAll(":", "");
  return `${year}-${month}-${day} ${hour}:${minute}:${second}${fraction} ${offset}`;
}

/** As Pulumi reads config: 010 is 8, 1_000 is a number, and a date becomes a time as Go prints it. */
export const PULUMI_YAML = USUAL_YAML.extend({
  implicit: [
    new yaml.Type("tag:yaml.org,2002:int", {
      kind: "scalar",
      resolve: (text: string) => digitsOf(text) !== null,
      construct: toNumber,
    }),
    new yaml.Type("tag:yaml.org,2002:timestamp", {
      kind: "scalar",
      resolve: (text: string) => TIME.test(text),
      construct: toGoTime,
    }),
  ],
});
