// Servers on loopback that stand between a client and a broker. Whatever host they are asked for, they reach `port`.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import * as net from "node:net";
import { join } from "node:path";
import { atExit, scratchFolder } from "./broker";

/** A name that never resolves, so that only a proxy can reach it. Proxy variables do not apply to loopback. */
export const HIDDEN_HOST = "broker.invalid";

/** Returns the port. */
export async function listen(server: net.Server) {
  const sockets = new Set<net.Socket>();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => undefined)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  atExit(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return server.address().port;
}

/** A self-signed certificate for `HIDDEN_HOST` and loopback. */
export function selfSigned() {
  const [file, keyFile] = ["cert.pem", "key.pem"].map((name) => join(scratchFolder(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext".split(" ");
  const names = `subjectAltName=DNS:${HIDDEN_HOST},IP:127.0.0.1`;
  execFileSync("openssl", [...request, names, "-out", file, "-keyout", keyFile], { stdio: "pipe" });
  return { file, keyFile, cert: readFileSync(file), key: readFileSync(keyFile) };
}

function forwardTo(port: number, seen = []) {
  return (incoming, outgoing) => {
    const { url, method, headers } = incoming;
    seen.push({ method, url, headers });
    const path = url.replace(/^http:\/\/[^/]+/, "");
    const request = http.request({ host: "127.0.0.1", port, path, method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(request.on("error", () => outgoing.writeHead(502).end()));
  };
}

function splice(client: net.Socket, port: number) {
  client.pipe(net.connect(port, "127.0.0.1").on("error", () => client.destroy())).pipe(client);
}

/** Puts TLS in front of `port`, and returns its own port. */
export function tlsFront(port: number, options: https.ServerOptions) {
  return listen(https.createServer(options, forwardTo(port)));
}

export async function redirectTo(origin: string, status = 307) {
  const redirect = ({ url }, outgoing) => outgoing.writeHead(status, { location: origin + url }).end();
  return `http://127.0.0.1:${await listen(http.createServer(redirect))}`;
}

/** It refuses CONNECT unless it `tunnels`. */
export async function httpProxy(port: number, { tunnels = false, tls = undefined } = {}) {
  const seen = [];
  const server = tls ? https.createServer(tls, forwardTo(port, seen)) : http.createServer(forwardTo(port, seen));
  server.on("connect", ({ method, url, headers }, client) => {
    seen.push({ method, url, headers });
    if (!tunnels) return client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(client, port);
  });
  return { url: `${tls ? "https" : "http"}://127.0.0.1:${await listen(server)}`, seen };
}

/** SOCKS 5 with no login. `seen` has the names that it was asked to look up. */
export async function socksProxy(port: number) {
  const seen = [];
  const server = net.createServer((client) =>
    client.once("data", () => {
      client.write(Buffer.from([5, 0]));
      client.once("data", (request) => {
        seen.push(String(request.subarray(5, -2)));
        client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        splice(client, port);
      });
    }),
  );
  return { url: `socks5://127.0.0.1:${await listen(server)}`, seen };
}
