// The provider trusts the system's certificate authorities, where Node by itself trusts only its own list.

import { existsSync, readFileSync } from "node:fs";
import tls from "node:tls";

/** Debian and Alpine, Red Hat, SUSE, macOS. */
const BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

export function systemAuthorities(): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  // From Node 22.15. Nothing else reaches the stores of macOS and Windows.
  const { getCACertificates } = tls as { getCACertificates?: (type: "system") => string[] };
  const files = [SSL_CERT_FILE || BUNDLES.find((file) => existsSync(file)), NODE_EXTRA_CA_CERTS];
  return [
    ...tls.rootCertificates,
    ...(getCACertificates?.("system") ?? []),
    ...files.flatMap((file) => (file && existsSync(file) ? readFileSync(file, "utf8") : [])),
  ];
}
