/** Credentials for the local cluster: its password, and the nodes' own TLS certificate. */
import type { TlsOptions } from 'node:tls';
import { systemDisk } from '../../node/platform/system/disk.ts';
import { systemPlatform } from '../../node/platform/system/platform.ts';
import { applyDirectives } from '../../node/server/config/load.ts';
import { loadCredentials } from '../../node/server/tls/credentials.ts';
import { TLS_AUTH_CLIENTS } from '../../node/server/tls/settings.ts';
import type { ConnectionOptions } from '../../router/core/index.ts';
import { type ClusterPlan, usesTls } from './plan.ts';

/** Throws a StartError if a TLS file is invalid. */
export function loadAuthOptions(plan: ClusterPlan): Pick<ConnectionOptions, 'password' | 'tls'> {
  const password = plan.settings.requirepass || undefined;
  if (!usesTls(plan)) return { password };
  return { password, tls: loadCredentials(buildNodeConfig(plan), systemPlatform).connectOptions };
}

/** Returns the TLS options of the router's listener, which requires a client certificate if the nodes do. */
export function loadListenerTlsOptions(plan: ClusterPlan): TlsOptions | undefined {
  if (!usesTls(plan)) return undefined;
  const config = buildNodeConfig(plan);
  return {
    ...loadCredentials(config, systemPlatform).serverOptions,
    requestCert: config.get(TLS_AUTH_CLIENTS).value === 'yes',
  };
}

function buildNodeConfig(plan: ClusterPlan) {
  const directives = Object.entries(plan.settings).map(([name, value]) => ({
    name,
    args: [value],
    location: plan.file,
  }));
  return applyDirectives(systemDisk, directives).config;
}
