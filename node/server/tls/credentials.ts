/** Converts the TLS settings into options for `node:tls`. Each error names the setting, the file and the fix. */
import { constants, createPrivateKey, X509Certificate } from 'node:crypto';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import type { ConnectionOptions, SecureContextOptions } from 'node:tls';
import { TLS_CLUSTER } from '../../cluster/settings.ts';
import type { Config } from '../../execution/settings/config.ts';
import type { SettingDefinition } from '../../execution/settings/setting.ts';
import { splitOnWhitespace } from '../../execution/settings/value-types.ts';
import type { Disk } from '../../platform/disk.ts';
import type { Platform } from '../../platform/platform.ts';
import { StartError } from '../../platform/start-error.ts';
import { describeSystemError } from '../../platform/system-error.ts';
import { PEER_VERIFICATION } from '../../protocol/peer-verification.ts';
import { TLS_REPLICATION } from '../../replication/settings.ts';
import {
  TLS_AUTH_CLIENTS,
  TLS_CA_CERT_DIR,
  TLS_CA_CERT_FILE,
  TLS_CERT_FILE,
  TLS_CIPHERS,
  TLS_CIPHERSUITES,
  TLS_CLIENT_CERT_FILE,
  TLS_CLIENT_KEY_FILE,
  TLS_CLIENT_KEY_FILE_PASS,
  TLS_DH_PARAMS_FILE,
  TLS_GROUPS,
  TLS_KEY_FILE,
  TLS_KEY_FILE_PASS,
  TLS_PREFER_SERVER_CIPHERS,
  TLS_PROTOCOLS,
  TLS_SESSION_CACHE_TIMEOUT,
  TLS_SESSION_CACHING,
  TLS_VERSIONS,
} from './settings.ts';

const MAX_FILE_BYTES = 16 * 1024 * 1024;

export interface Credentials {
  readonly serverOptions: SecureContextOptions;
  readonly connectOptions: ConnectionOptions;
  /** The source of `connectOptions.secureContext`, which cannot itself be passed to another thread. */
  readonly connectContext: SecureContextOptions;
}

/** Loads `node:tls` on demand, because that takes about 20 ms. */
export function loadTlsModule() {
  return createRequire(import.meta.url)('node:tls') as typeof import('node:tls');
}

export function loadCredentials(config: Config, platform: Platform): Credentials {
  const { disk } = platform;
  const shared = { ...buildProtocolOptions(config), ca: readAuthorities(disk, config) };
  const serverIdentity = readIdentity(platform, config, TLS_CERT_FILE, TLS_KEY_FILE, TLS_KEY_FILE_PASS);
  const hasClientIdentity =
    config.get(TLS_CLIENT_CERT_FILE).value !== '' || config.get(TLS_CLIENT_KEY_FILE).value !== '';
  const clientIdentity = hasClientIdentity
    ? readIdentity(platform, config, TLS_CLIENT_CERT_FILE, TLS_CLIENT_KEY_FILE, TLS_CLIENT_KEY_FILE_PASS)
    : serverIdentity;
  const dhPath = config.get(TLS_DH_PARAMS_FILE).value;
  const serverOptions = {
    ...shared,
    ...serverIdentity,
    dhparam: dhPath ? readPem(disk, 'tls-dh-params-file', dhPath) : undefined,
  };
  try {
    const { createSecureContext } = loadTlsModule();
    createSecureContext(serverOptions);
    const connectContext = { ...shared, ...clientIdentity };
    const secureContext = createSecureContext(connectContext);
    return { serverOptions, connectContext, connectOptions: { secureContext, ...PEER_VERIFICATION } };
  } catch (error) {
    throw new StartError(
      `TLS cannot be set up (${(error as Error).message}). Check tls-ciphers, tls-ciphersuites, tls-groups and the strength of the keys.`,
    );
  }
}

function buildProtocolOptions(config: Config): SecureContextOptions {
  const requestedVersions = splitOnWhitespace(config.get(TLS_PROTOCOLS).value.toLowerCase());
  const versions = TLS_VERSIONS.filter(
    (version) => requestedVersions.length === 0 || requestedVersions.includes(version.toLowerCase()),
  );
  // Node takes one list for both versions, in which the suites of TLS 1.3 are those that start with TLS_.
  const getDefaultCiphers = (isSuite: boolean) =>
    loadTlsModule()
      .DEFAULT_CIPHERS.split(':')
      .filter((name) => name.startsWith('TLS_') === isSuite)
      .join(':');
  return {
    minVersion: versions[0],
    maxVersion: versions.at(-1),
    ciphers: `${config.get(TLS_CIPHERSUITES).value || getDefaultCiphers(true)}:${config.get(TLS_CIPHERS).value || getDefaultCiphers(false)}`,
    ecdhCurve: config.get(TLS_GROUPS).value || undefined,
    honorCipherOrder: config.get(TLS_PREFER_SERVER_CIPHERS).value,
    secureOptions:
      constants.SSL_OP_NO_RENEGOTIATION | (config.get(TLS_SESSION_CACHING).value ? 0 : constants.SSL_OP_NO_TICKET),
    sessionTimeout: config.get(TLS_SESSION_CACHE_TIMEOUT).value,
  };
}

function readIdentity(
  { clock, disk }: Platform,
  config: Config,
  certFile: SettingDefinition<string>,
  keyFile: SettingDefinition<string>,
  keyPassphrase: SettingDefinition<string>,
): SecureContextOptions {
  const [certSetting, keySetting] = [certFile.name, keyFile.name];
  const [certPath, keyPath] = [config.get(certFile).value, config.get(keyFile).value];
  if (!certPath || !keyPath) throw new StartError(`TLS needs both ${certSetting} and ${keySetting}. Set them.`);
  const cert = readPem(disk, certSetting, certPath);
  const key = readPem(disk, keySetting, keyPath);
  const passphrase = config.get(keyPassphrase).value;
  const certificate = parseCertificate(certSetting, certPath, cert);
  if (Date.parse(certificate.validTo) < clock.readWallMs()) {
    throw new StartError(`${certSetting} ${certPath} expired on ${certificate.validTo}. Renew it.`);
  }
  const privateKey = runOrThrowStartError(
    () => createPrivateKey({ key, passphrase }),
    () => `${keySetting} ${keyPath} contains no readable private key. Use PEM format, and check ${keySetting}-pass.`,
  );
  if (certificate.checkPrivateKey(privateKey)) return { cert, key, passphrase };
  throw new StartError(`${keySetting} ${keyPath} is not the key of ${certPath}. Name a matching pair.`);
}

/** Never returns undefined, which would make Node trust the public authorities. */
function readAuthorities(disk: Disk, config: Config): string[] {
  const file = config.get(TLS_CA_CERT_FILE).value;
  const dir = config.get(TLS_CA_CERT_DIR).value;
  const names = runOrThrowStartError(
    () => (dir ? disk.listSync(resolve(dir)) : []),
    (error) => `Cannot read tls-ca-cert-dir ${dir}: ${describeSystemError(error)}. Name a readable directory.`,
  );
  const sources = names
    .filter((name) => /\.(pem|crt|\d+)$/.test(name))
    .map((name) => join(dir, name))
    .filter((path) => containsCertificate(disk, path))
    .map((path) => ['tls-ca-cert-dir', path]);
  if (file) sources.push(['tls-ca-cert-file', file]);
  const verifiesPeers =
    config.get(TLS_AUTH_CLIENTS).value !== 'no' || config.get(TLS_REPLICATION).value || config.get(TLS_CLUSTER).value;
  if (verifiesPeers && sources.length === 0) {
    if (dir)
      throw new StartError(`tls-ca-cert-dir ${dir} contains no readable certificate. Add one named *.pem or *.crt.`);
    throw new StartError(
      'tls-auth-clients, tls-replication and tls-cluster need a certificate authority. Set tls-ca-cert-file, or turn them off.',
    );
  }
  return sources.map(([setting, path]) => {
    const pem = readPem(disk, setting, path);
    // Node would ignore an invalid certificate, and then trust no peer.
    parseCertificate(setting, path, pem);
    return pem;
  });
}

/**
 * Returns false for other files of such a directory: private keys, which may be unreadable, DH parameters, broken
 * links.
 */
function containsCertificate(disk: Disk, path: string): boolean {
  try {
    return /-----BEGIN [A-Z\d ]*CERTIFICATE-----/.test(readPem(disk, 'tls-ca-cert-dir', path));
  } catch {
    return false;
  }
}

function parseCertificate(setting: string, path: string, pem: string): X509Certificate {
  return runOrThrowStartError(
    () => new X509Certificate(pem),
    () => `${setting} ${path} contains no certificate. Use PEM format.`,
  );
}

function readPem(disk: Disk, setting: string, path: string): string {
  return runOrThrowStartError(
    () => {
      const stats = disk.statSync(resolve(path));
      // For a missing file, the read throws the system error.
      if (stats && (!stats.isFile || stats.sizeBytes > MAX_FILE_BYTES))
        throw new Error(`it must be a regular file of at most ${MAX_FILE_BYTES} bytes`);
      return disk.readFileSync(resolve(path)).toString();
    },
    (error) => `Cannot read ${setting} ${path}: ${describeSystemError(error)}. Name a readable file.`,
  );
}

function runOrThrowStartError<Result>(attempt: () => Result, describeError: (error: unknown) => string): Result {
  try {
    return attempt();
  } catch (error) {
    throw new StartError(describeError(error));
  }
}
