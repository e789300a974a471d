/** Empties a node before it loads other data. */
import type { Dataset } from './rdb/dataset.ts';

/** Deletes all keys and function libraries, as one execution unit, without logging that. */
export function clearDataset({ keyspace, libraries }: Dataset): void {
  keyspace.executor.runUnit(() => {
    for (const db of keyspace.databases) keyspace.flush(db);
    libraries.clear();
  });
}
