// RabbitMQ's management API.

import { Agent, type Dispatcher, ProxyAgent, request } from "undici";
import { printable, quote } from "../model/util/text";
import { readText } from "./files";

/** The provider's own settings, under its own names. */
export interface BrokerAccess {
  endpoint: string;
  username: string;
  password: string;
  insecure?: boolean;
  cacertFile?: string;
  clientcertFile?: string;
  clientkeyFile?: string;
  proxy?: string;
}

export type BrokerFault = "address" | "unreachable" | "tls" | "unauthorized" | "forbidden" | "not-found" | "failed";

/** Its message never holds a password. */
export class BrokerError extends Error {
  constructor(
    readonly fault: BrokerFault,
    message: string,
  ) {
    super(message);
  }
}

export type Query = Record<string, string | number | boolean>;

const CONNECT_TIMEOUT = 5000;
const REPLY_TIMEOUT = 60_000;
/** The most that the API allows. */
const PAGE_SIZE = 500;

/** The variables that the provider reads. */
export function accessFromEnvironment(env: NodeJS.ProcessEnv = process.env): Partial<BrokerAccess> {
  return {
    endpoint: env.RABBITMQ_ENDPOINT || undefined,
    username: env.RABBITMQ_USERNAME || undefined,
    password: env.RABBITMQ_PASSWORD || undefined,
    insecure: /^(1|t|true)$/i.test(env.RABBITMQ_INSECURE ?? ""),
    cacertFile: env.RABBITMQ_CACERT || undefined,
    clientcertFile: env.RABBITMQ_CLIENTCERT || undefined,
    clientkeyFile: env.RABBITMQ_CLIENTKEY || undefined,
    proxy: env.RABBITMQ_PROXY || undefined,
  };
}

export function tlsOptions(access: BrokerAccess): {
  ca?: string;
  cert?: string;
  key?: string;
  rejectUnauthorized: boolean;
} {
  const read = (file: string | undefined) => (file ? readText(file) : undefined);
  return {
    ca: read(access.cacertFile),
    cert: read(access.clientcertFile),
    key: read(access.clientkeyFile),
    rejectUnauthorized: !access.insecure,
  };
}

export class Management {
  /** The endpoint, safe to print. */
  readonly address: string;
  private readonly dispatcher: Dispatcher;

  constructor(readonly access: BrokerAccess) {
    const url = URL.parse(access.endpoint);
    if (url === null || !/^https?:$/.test(url.protocol)) {
      throw new BrokerError(
        "address",
        "The endpoint is not a management URL. Write one such as http://localhost:15672.",
      );
    }
    this.address = url.origin + url.pathname.replace(/(\/api(\/.*)?)?\/*$/, "");
    const connect = { ...tlsOptions(access), timeout: CONNECT_TIMEOUT };
    this.dispatcher = access.proxy
      ? new ProxyAgent({ uri: access.proxy, requestTls: connect })
      : new Agent({ connect });
  }

  /** `path` is the segments after /api, not yet encoded. */
  async get<T>(path: string[], query: Query = {}): Promise<T> {
    return (await this.send("GET", path, query)) as T;
  }

  /** Every page of a list of queues, exchanges or connections. */
  async list<T>(path: string[], query: Query = {}): Promise<T[]> {
    const items: T[] = [];
    for (let page = 1, pages = 1; page <= pages; page++) {
      const reply = await this.get<{ items: T[]; page_count: number }>(path, { ...query, page, page_size: PAGE_SIZE });
      items.push(...reply.items);
      pages = reply.page_count;
    }
    return items;
  }

  async send(method: Dispatcher.HttpMethod, path: string[], query: Query = {}, body?: unknown): Promise<unknown> {
    const { username, password } = this.access;
    const resource = `/api/${path.map(encodeURIComponent).join("/")}`;
    let status: number;
    let text: string;
    try {
      const response = await request(this.address + resource, {
        method,
        query,
        dispatcher: this.dispatcher,
        // Closing each connection keeps an idle one from holding the process open.
        reset: true,
        headersTimeout: REPLY_TIMEOUT,
        bodyTimeout: REPLY_TIMEOUT,
        headers: {
          authorization: `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`,
          "content-type": "application/json",
        },
        body: body === undefined ? undefined : JSON.stringify(body),
      });
      status = response.statusCode;
      text = await response.body.text();
    } catch (error) {
      throw this.connectionError(error as NodeJS.ErrnoException);
    }

    let reply: unknown;
    try {
      reply = text === "" ? undefined : JSON.parse(text);
    } catch {
      if (status < 300)
        throw new BrokerError("address", `${this.address} is not RabbitMQ's management API. Check the endpoint.`);
    }
    if (status < 300) return reply;
    throw this.refusal(status, `${method} ${resource}`, (reply as { reason?: unknown } | undefined)?.reason);
  }

  private connectionError({ code = "", message }: NodeJS.ErrnoException): BrokerError {
    const cause = printable(message.trim() || code);
    return /CERT|TLS|SSL|SIGNATURE/.test(code)
      ? new BrokerError(
          "tls",
          `TLS with ${this.address} failed: ${cause}. For a private CA, set RABBITMQ_CACERT to its file.`,
        )
      : new BrokerError(
          "unreachable",
          `Cannot reach the broker at ${this.address}: ${cause}. Check the endpoint, and that it is running.`,
        );
  }

  private refusal(status: number, call: string, reason: unknown): BrokerError {
    const user = quote(this.access.username);
    const why = typeof reason === "string" ? `: ${printable(reason.trim())}` : "";
    if (status === 404) return new BrokerError("not-found", `${this.address} has nothing at ${call}.`);
    if (status === 401 && (typeof reason !== "string" || /^(Login failed|Not_Authorized)$/.test(reason))) {
      return new BrokerError(
        "unauthorized",
        `The broker at ${this.address} refused user ${user}: wrong username or password.`,
      );
    }
    if (status === 401 || status === 403) {
      return new BrokerError(
        "forbidden",
        `User ${user} may not ${call}${why}. Check that this is the right vhost, and the user's tags and permissions.`,
      );
    }
    return new BrokerError("failed", `The broker at ${this.address} answered ${call} with ${status}${why}.`);
  }
}
