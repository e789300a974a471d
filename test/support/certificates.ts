/** Certificates generated for one test run, and TLS clients that use them. */
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ConnectionOptions, connect } from 'node:tls';
import { generate } from 'selfsigned';
import { LOOPBACK } from '../../scripts/system/ports.ts';
import { TestClient } from './client.ts';
import { createTestDir, testScope } from './scope.ts';

export interface Identity {
  cert: string;
  key: string;
  certFile: string;
  keyFile: string;
}

type Options = NonNullable<Parameters<typeof generate>[1]>;

async function createIdentity(name: string, options: Options): Promise<Identity> {
  const generated = await generate([{ name: 'commonName', value: name }], {
    keyType: 'ec',
    algorithm: 'sha256',
    ...options,
  });
  const dir = createTestDir();
  const identity = {
    cert: generated.cert,
    key: generated.private,
    certFile: join(dir, 'cert.pem'),
    keyFile: join(dir, 'key.pem'),
  };
  writeFileSync(identity.certFile, identity.cert);
  writeFileSync(identity.keyFile, identity.key);
  return identity;
}

export function createAuthority(name = 'Test authority'): Promise<Identity> {
  return createIdentity(name, { extensions: [{ name: 'basicConstraints', cA: true }] });
}

/** Issues a certificate for the loopback address, valid for both server and client authentication. */
export function issueCertificate(ca: Identity, name: string, options: Options = {}): Promise<Identity> {
  const altNames = [
    { type: 7, ip: LOOPBACK },
    { type: 6, value: `spiffe://test/${name}` },
  ] as const;
  return createIdentity(name, { ca, extensions: [{ name: 'subjectAltName', altNames: [...altNames] }], ...options });
}

export function buildTlsFlags(ca: Identity, { certFile, keyFile }: Identity): string[] {
  return ['--tls-cert-file', certFile, '--tls-key-file', keyFile, '--tls-ca-cert-file', ca.certFile];
}

/**
 * With TLS 1.3 this resolves before the server has verified the client certificate. Send a command to see the result.
 */
export async function connectTls(port: number, ca: Identity, options: ConnectionOptions = {}): Promise<TestClient> {
  const socket = connect({ host: LOOPBACK, port, ca: ca.cert, ...options });
  const client = new TestClient(socket);
  testScope(() => client.abandon());
  await once(socket, 'secureConnect');
  return client;
}
