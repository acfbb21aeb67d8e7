// The shape of a Broker's arguments.

import { z } from "zod";
import { quote } from "../util/text";
import type * as args from "./broker-arguments";
import { fields, flag, listOf, orEmpty, type Secret, secret, text, whole } from "./schema";

export type BrokerConfig = args.BrokerDeclaration & { image?: string; username?: string; password?: Secret };

const port = whole(1, 65_535).optional();
const word = (what: string) =>
  z.string().regex(/^[a-z][\w.]*$/, { error: ({ input }) => `${quote(input)} is not ${what}. Check its spelling.` });

export const brokerSchema = fields<BrokerConfig>("BrokerArgs", {
  image: text,
  username: text,
  password: secret,
  address: z
    .ipv4({ error: ({ input }) => `${quote(input)} is not an IPv4 address. Write one such as "0.0.0.0".` })
    .optional(),
  ports: fields<args.BrokerPorts>("BrokerPorts", { amqp: port, management: port, prometheus: port }).optional(),
  delayedMessagePlugin: fields<args.DelayedPluginArgs>("DelayedPluginArgs", {
    enabled: z.boolean(),
    file: text,
  }).optional(),
  plugins: listOf(word("a plugin's name")),
  settings: orEmpty(
    {},
    z.record(word("a key of rabbitmq.conf"), z.string().regex(/^.+$/, "Write the value on one line.")),
  ).optional(),
  protect: flag,
});
