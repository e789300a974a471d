/** The data that the `snapshot` and `load` rows work on. */
import { fillServer, requireKeys, SET_COMMAND } from './load.ts';
import type { BenchmarkServer } from './server.ts';

export const SNAPSHOT_KEYS = 5_000_000;
export const SNAPSHOT_VALUE_BYTES = 100;

export async function fillForSnapshot(instance: BenchmarkServer, count: number): Promise<void> {
  await fillServer(instance, SET_COMMAND, count, SNAPSHOT_VALUE_BYTES);
  await requireKeys(instance, count);
}
