/** Applies the settings that affect RDB files and DUMP payloads. */
import type { FeatureContext } from '../../execution/feature-context.ts';
import { MAXMEMORY_POLICY } from '../../execution/keyspace-settings.ts';
import { RDBCOMPRESSION } from '../../execution/shared-settings.ts';
import { RDBCHECKSUM } from '../settings.ts';

export function registerRdbSettings({ config, keyspace: { rdbSettings } }: FeatureContext): void {
  config.get(RDBCOMPRESSION).watch((compresses) => (rdbSettings.compresses = compresses));
  config.get(RDBCHECKSUM).watch((hasChecksum) => (rdbSettings.hasChecksum = hasChecksum));
  config.get(MAXMEMORY_POLICY).watch((policy) => (rdbSettings.savesIdleTime = policy.endsWith('-lru')));
}
