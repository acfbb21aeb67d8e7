// The shape of a Broker's arguments.

import { z } from "zod";
import { quote } from "../util/text";
import type * as args from "./broker-arguments";
import { fields, flag, listOf, orEmpty, type Secret, secret, text, whole } from "./schema";

export type BrokerConfig = args.BrokerDeclaration & { image?: string; username?: string; password?: Secret };

const port = whole(1, 65_535).optional();
const word = (what: string, pattern: RegExp) =>
  z.string().regex(pattern, { error: ({ input }) => `${quote(input)} is not ${what}. Check its spelling.` });
const oneLine = z.string().regex(/^.+$/, "Write the value on one line.");

export const brokerSchema = fields<BrokerConfig>("BrokerArgs", {
  image: text,
  username: z
    .string()
    .regex(/^[^\t\r\n]+$/, "Write a name, with no tab or line break.")
    .optional(),
  password: secret,
  address: z
    .ipv4({ error: ({ input }) => `${quote(input)} is not an IPv4 address. Write one such as "0.0.0.0".` })
    .optional(),
  ports: fields<args.BrokerPorts>("BrokerPorts", { amqp: port, management: port, prometheus: port }).optional(),
  delayedMessagePlugin: fields<args.DelayedPluginArgs>("DelayedPluginArgs", {
    enabled: z.boolean(),
    file: text,
  }).optional(),
  plugins: listOf(word("a plugin's name", /^[a-z][\w.]*$/)),
  settings: orEmpty({}, z.record(word("a key of rabbitmq.conf", /^[a-z][\w.-]*$/), oneLine)).optional(),
  protect: flag,
});
