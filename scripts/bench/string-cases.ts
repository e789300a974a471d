/** Rows that time commands on string keys, and differ only in their tables. */
import { fillServer, type Load, measureCpu, requireKeys, SET_COMMAND, type Store } from './load.ts';
import type { Measurement, Trial, TrialOptions } from './row.ts';
import { type BenchmarkServer, type Mode, withServer } from './server.ts';

export interface StringCase extends Load {
  name: string;
  /** The target ratio. The default is 1. */
  ratio?: number;
}

/**
 * Before each case the server holds `range` keys of `valueBytes` each. Consecutive cases with equal values share the
 * keys.
 */
export async function measureStrings(
  instance: BenchmarkServer,
  cases: StringCase[],
  { scaleCount }: TrialOptions,
  stores: Store[] = [instance],
): Promise<Measurement[]> {
  const measurements: Measurement[] = [];
  for (const [index, { name, ratio = 1, ...load }] of cases.entries()) {
    const range = scaleCount(load.range);
    if (load.range !== cases[index - 1]?.range || load.valueBytes !== cases[index - 1].valueBytes) {
      for (const { connection } of stores) await connection.call('FLUSHALL', 'SYNC');
      await fillServer(instance, SET_COMMAND, range, load.valueBytes);
      await requireKeys(stores, range);
    }
    const cpu = await measureCpu(instance, { ...load, range, requests: scaleCount(load.requests) });
    measurements.push({ name, target: { ratio }, ...cpu });
  }
  return measurements;
}

/** Returns one trial in which the selected cases share a server, or no trial if none is selected. */
export function createStringTrials(mode: Mode, cases: StringCase[], options: TrialOptions): Trial[] {
  const selected = cases.filter(({ name }) => options.isSelected(name));
  if (selected.length === 0) return [];
  return [(server) => withServer(server, mode, (instance) => measureStrings(instance, selected, options))];
}
