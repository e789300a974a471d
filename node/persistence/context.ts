/** The dependencies of persistence. */
import type { FeatureContext } from '../execution/feature-context.ts';
import type { Dataset } from './rdb/dataset.ts';

/** Paths on `platform.disk` are relative to the data directory. */
export interface PersistenceContext extends FeatureContext, Dataset {}

/** The names of temporary files. Each is written by at most one job at a time. */
export const TEMP_FILE_NAMES = {
  snapshot: 'temp-slotkeep-save.rdb',
  sync: 'temp-slotkeep-sync.rdb',
  base: 'temp-slotkeep-base.rdb',
  repair: 'temp-slotkeep.repair',
  tornTail: 'temp-slotkeep.torn',
  manifest: 'temp-slotkeep.manifest',
} as const;
