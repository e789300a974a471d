/** Finds keys that another server could not load from Slotkeep's RDB files. */

import type { RdbFeature } from '../../codec/value-codec.ts';
import type { Job } from '../../keyspace/background.ts';
import { Entry } from '../../keyspace/entry.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';

export interface UnloadableKey {
  readonly dbIndex: number;
  /** A byte string. */
  readonly key: string;
  readonly requiredFeature: string;
}

const KEYS_PER_STEP = 256;

/** Returns what a server needs, beyond RDB version 11, to load `entry`. */
export function getRequiredFeature(entry: Entry): RdbFeature | undefined {
  return entry.type.rdb.getRequiredFeature?.(entry);
}

/** Searches, in slices, for a key that needs a feature for which `isSupported` returns false. */
export async function findUnloadableKey(
  keyspace: Keyspace,
  isSupported: (feature: RdbFeature) => boolean,
): Promise<UnloadableKey | undefined> {
  let unloadableKey: UnloadableKey | undefined;
  function* searchKeys(): Job {
    const entry = new Entry();
    for (const db of keyspace.databases) {
      let cursor = 0;
      do {
        cursor = db.store.scan(cursor, KEYS_PER_STEP, (record) => {
          const feature = getRequiredFeature(entry.open(record));
          if (feature === undefined || isSupported(feature)) return;
          unloadableKey = { dbIndex: db.index, key: entry.getKeyText(), requiredFeature: feature.name };
        });
        if (unloadableKey !== undefined) return;
        yield;
      } while (cursor !== 0);
    }
  }
  for (const job = searchKeys(); !keyspace.background.runSlice(job);) await keyspace.background.waitForSlice();
  return unloadableKey;
}
