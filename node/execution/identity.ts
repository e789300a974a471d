/** The name, versions and mode that a node reports in HELLO and INFO. */
import { createRequire } from 'node:module';
import type { Config } from './settings/config.ts';
import { CLUSTER_ENABLED } from './shared-settings.ts';

export const SERVER_NAME = 'slotkeep';
export const VERSION: string = createRequire(import.meta.url)('slotkeep/package.json').version;

/** Clients detect features by this version. Valkey, the reference server, reports the same. */
export const REDIS_VERSION = '7.2.4';

export function getServerMode(config: Config): string {
  return config.get(CLUSTER_ENABLED).value ? 'cluster' : 'standalone';
}
