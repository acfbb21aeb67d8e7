// Prometheus rules for what the broker drops, in any vhost.

import { BROADCAST_NAMES } from "../rabbitmq/conventions";
import { isBroadcast } from "../rabbitmq/routing/inferred-roles";
import type { VhostIndex } from "../rabbitmq/routing/vhost";
import { escapePattern, quote } from "../util/text";

export interface AlertRule {
  alert: string;
  expr: string;
  for?: string;
  labels: Record<string, string>;
  annotations: { summary: string; command: string };
}

const DEAD_LETTER_REASONS = ["rejected", "expired", "maxlen", "delivery_limit"];

/** RabbitMQ 3.13 counts only for each channel. */
const BY_EXCHANGE = `__name__=~"rabbitmq_detailed_(exchange|channel)_messages_unroutable_dropped_total"`;

/** A series of the exchanges whose drops are no loss. The broker counts each message that the plugin delays as one. */
function excused(index: VhostIndex, mayDrop: string[]): string[] {
  const inferred = [...index.exchanges.values()].filter((node) => node.isDelayed || isBroadcast(index, node));
  const names = [...new Set([...mayDrop, ...inferred.map(({ name }) => name)])].sort();
  const pattern = quote(names.map(escapePattern).join("|"));
  return names.length === 0 ? [] : [`{${BY_EXCHANGE},vhost=${quote(index.definitions.vhost)},exchange=~${pattern}}`];
}

export function dropRules(vhosts: { index: VhostIndex; mayDrop: string[] }[], window: string): AlertRule[] {
  const rule = (reason: string, expr: string, where = "in some vhost") => ({
    alert: "RabbitMQMessagesDropped",
    expr,
    labels: { severity: "critical", reason },
    annotations: {
      summary: `The broker dropped messages (${reason}) in the last ${window}, ${where}.`,
      command: 'rabbitmq-topology check "$RABBITMQ_ENDPOINT"',
    },
  });
  const grew = (counter: string) => `sum by (instance) (increase(rabbitmq_global_messages_${counter}[${window}])) > 0`;

  const series = `{${BY_EXCHANGE},exchange!~${quote(BROADCAST_NAMES)}}`;
  // An exchange has no series until its first message, which may be the one that is dropped.
  const gained = `increase(${series}[${window}]) > 0 or (${series} > 0 unless ${series} offset ${window})`;
  const exceptions = vhosts.flatMap(({ index, mayDrop }) => excused(index, mayDrop));
  const byExchange = [`sum by (instance, vhost, exchange) (${gained})`, ...exceptions].join(
    " unless on (vhost, exchange) ",
  );
  const total = grew("unroutable_dropped_total");
  return [
    rule(
      "unroutable",
      `((${byExchange}) and on (instance) ${total}) or (${total} unless on (instance) last_over_time({${BY_EXCHANGE}}[${window}]))`,
      '{{ if $labels.vhost }}at exchange {{ $labels.exchange | printf "%q" }}{{ else }}in some vhost{{ end }}',
    ),
    ...DEAD_LETTER_REASONS.map((why) => rule(why, grew(`dead_lettered_${why}_total{dead_letter_strategy="disabled"}`))),
  ];
}
