/** Connects expiry, eviction and compaction to their settings, the timer and INFO. */

import { Entry } from '../keyspace/entry.ts';
import type { KeyStore } from '../keyspace/key-store.ts';
import { KeyspaceStats } from '../keyspace/keyspace.ts';
import { BufferCollector, fitYoungGeneration } from '../memory/garbage.ts';
import type { FeatureContext } from './feature-context.ts';
import { LFU_DECAY_TIME, LFU_LOG_FACTOR, MAXMEMORY, MAXMEMORY_POLICY, MAXMEMORY_SAMPLES } from './keyspace-settings.ts';

const TTL_SAMPLES = 32;

export function registerKeyspace(context: FeatureContext): void {
  const { config, keyspace, evictor, expirer, compactor, events, info, executor } = context;
  config.get(MAXMEMORY_POLICY).watch((policy) => evictor.setPolicy(policy));
  config.get(MAXMEMORY).watch((sizeBytes) => (evictor.maxBytes = sizeBytes));
  config.get(MAXMEMORY_SAMPLES).watch((samples) => (evictor.samples = samples));
  config.get(LFU_LOG_FACTOR).watch((factor) => (keyspace.accessClock.logFactor = factor));
  config.get(LFU_DECAY_TIME).watch((minutes) => (keyspace.accessClock.decayMinutes = minutes));
  config.get(MAXMEMORY).watch((sizeBytes) => keyspace.budgets.setMaxmemory(sizeBytes));
  config.get(MAXMEMORY).watch(fitYoungGeneration);
  config.watchAll([MAXMEMORY, MAXMEMORY_POLICY], () => keyspace.unit.defer(() => evictor.performEvictions()));

  events.on('tick', () => {
    if (executor.isDeferring) return;
    expirer.tick();
    compactor.tick();
    evictor.performEvictions();
  });
  const bufferCollector = new BufferCollector(keyspace.platform.host);
  events.on('second', () => bufferCollector.onSecond());
  events.on('resetStats', () => {
    keyspace.stats = new KeyspaceStats();
    keyspace.reclaimer.freedKeys = 0;
  });

  info.add(
    'stats',
    () => ({
      expired_keys: keyspace.stats.expiredKeys,
      expired_fields: keyspace.stats.expiredFields,
      evicted_keys: keyspace.stats.evictedKeys,
      keyspace_hits: keyspace.stats.hits,
      keyspace_misses: keyspace.stats.misses,
    }),
    { counters: 'all' },
  );
  info.add('keyspace', () =>
    Object.fromEntries(
      keyspace.databases
        .filter(({ store }) => keyspace.hiddenSlots.countVisibleKeys(store) > 0)
        .map(({ index, store }) => [
          `db${index}`,
          `keys=${keyspace.hiddenSlots.countVisibleKeys(store)},expires=${store.expiryHeap.size},avg_ttl=${estimateAverageTtlMs(store, keyspace.unit.nowMs)}` +
            `,keys_with_volatile_items=${store.memberExpiryIndex.heap.size}`,
        ]),
    ),
  );
}

function estimateAverageTtlMs({ expiryHeap }: KeyStore, nowMs: number): number {
  const sampleCount = Math.min(expiryHeap.size, TTL_SAMPLES);
  const entry = new Entry();
  let averageMs = 0;
  for (let i = 0; i < sampleCount; i++) {
    entry.open(expiryHeap.getAddress(Math.floor(((i + 0.5) * expiryHeap.size) / sampleCount)));
    averageMs += Math.max(0, entry.expiresAtMs - nowMs) / sampleCount;
  }
  return Math.round(averageMs);
}
