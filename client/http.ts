// One HTTP request, direct or through a proxy.

import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import type { SecureContext } from "node:tls";
import { cached } from "../model/util/collections";

const CONNECT_TIMEOUT = 10_000;
const REPLY_TIMEOUT = 60_000;
/** RabbitMQ closes an idle connection after 5 s. One that is kept does not hold the process open. */
const KEEPING = { keepAlive: true, timeout: 2000 };
/** What a proxy answers when it wants a login, or cannot reach the server. */
const PROXY_FAILURES = [407, 502, 503, 504];

export interface HttpRequest {
  method: string;
  url: URL;
  headers: Record<string, string>;
  body?: string;
}

export interface HttpRoute {
  proxy?: URL;
  /** For the server and the proxy alike. */
  tls?: { secureContext: SecureContext; rejectUnauthorized: boolean };
}

export interface HttpReply {
  status: number;
  location?: string;
  text: string;
}

const plainAgent = new http.Agent(KEEPING);
/** An agent does not tell one secure context from another. */
const secureAgents = new WeakMap<object, http.Agent>();

/** The server had closed a kept connection by the time that it was used. */
class ClosedMeanwhile extends Error {}

/** As the provider does, this tunnels only https, since many proxies refuse CONNECT for anything else. */
async function agentFor(url: URL, { proxy, tls }: HttpRoute, signal: AbortSignal): Promise<http.Agent> {
  if (proxy === undefined) return tls ? cached(secureAgents, tls, () => new https.Agent(KEEPING)) : plainAgent;
  // Each is loaded only for a proxy of its kind, since every command would pay for it as it starts.
  if (proxy.protocol.startsWith("socks")) {
    const { SocksProxyAgent } = await import("socks-proxy-agent");
    // With the h, it is the proxy that looks the name up.
    return new SocksProxyAgent(proxy.href.replace(/^socks5:/, "socks5h:"));
  }
  const options = { ...tls, signal };
  return url.protocol === "https:"
    ? new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, options)
    : new (await import("http-proxy-agent")).HttpProxyAgent(proxy, options);
}

export async function sendHttp({ method, url, headers, body }: HttpRequest, route: HttpRoute): Promise<HttpReply> {
  const abort = new AbortController();
  const { signal } = abort;
  const agent = await agentFor(url, route, signal);
  let connecting: NodeJS.Timeout | undefined;
  return new Promise<HttpReply>((resolve, reject) => {
    const fail = (cause: string) => reject(new Error(cause));
    connecting = setTimeout(fail, CONNECT_TIMEOUT, `no connection within ${CONNECT_TIMEOUT / 1000} s`);
    const options = { method, headers, signal, agent, timeout: REPLY_TIMEOUT, ...route.tls };
    const request = (url.protocol === "https:" ? https : http).request(url, options);
    request
      .setTimeout(REPLY_TIMEOUT, () => fail(`no reply within ${REPLY_TIMEOUT / 1000} s`))
      .on("error", (error) => reject(request.reusedSocket ? new ClosedMeanwhile() : error))
      .on("finish", () => clearTimeout(connecting))
      .on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
        if (statusCode !== 200) fail(`the proxy answered CONNECT with ${statusCode}`);
      })
      .on("response", (response) => {
        const status = response.statusCode ?? 0;
        if (route.proxy && PROXY_FAILURES.includes(status)) return fail(`the proxy answered ${status}`);
        text(response).then((read) => resolve({ status, location: response.headers.location, text: read }), reject);
      })
      .end(body);
  })
    .catch((error: unknown) => {
      abort.abort();
      if (error instanceof ClosedMeanwhile) return sendHttp({ method, url, headers, body }, route);
      throw error;
    })
    .finally(() => clearTimeout(connecting));
}
