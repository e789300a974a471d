/**
 * Seeded sequences of commands, for any test that needs varied traffic.
 *
 * Each file in families/ exports a `workload`, and is discovered automatically. Its commands must
 * never block, and must leave the same data on any server: follow one that does not, such as
 * SPOP, with a command that undoes the difference, in the same step.
 */
import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { ArgGenerator } from './arg-generator.ts';
import type { ReplyComparator } from './reply-comparators.ts';

export type CommandArgs = (string | number)[];
/** Commands that stay together when a failing sequence is shrunk. */
export type Step = string[][];

export interface Workload {
  /** Each generates one command, or a list of them. They are equally likely: repeat one to increase its weight. */
  steps: ((random: ArgGenerator) => CommandArgs | CommandArgs[])[];
  /** By command name, or `NAME SUBCOMMAND`: comparators for replies that need not be the same bytes. */
  comparators?: Record<string, ReplyComparator>;
  /** True if the steps publish the same keyspace notifications on any server, so those are compared too. */
  hasSameEvents?: boolean;
  /** Commands that read an entire key of this family's type. They are sent for every key, regardless of its type. */
  inspect?(key: string): CommandArgs[];
}

export type Workloads = ReadonlyMap<string, Workload>;

/** Server arguments under which the members of `ArgGenerator` convert values from packed to indexed encodings. */
export const LOW_THRESHOLDS = Object.entries({
  'hash-max-listpack-entries': 8,
  'hash-max-listpack-value': 32,
  'list-max-listpack-size': 4,
  'set-max-intset-entries': 8,
  'set-max-listpack-entries': 8,
  'set-max-listpack-value': 32,
  'zset-max-listpack-entries': 8,
  'zset-max-listpack-value': 32,
  'stream-node-max-bytes': 100,
  'stream-node-max-entries': 4,
}).flatMap(([name, value]) => [`--${name}`, String(value)]);

export async function loadWorkloads(): Promise<Workloads> {
  const workloads = new Map<string, Workload>();
  for (const file of readdirSync(new URL('families', import.meta.url)).sort()) {
    const family = basename(file, '.ts');
    workloads.set(family, (await import(`./families/${family}.ts`)).workload);
  }
  return workloads;
}

/** Writes a string where another type is expected, or deletes a key so that its value starts again. */
function generateTypeConflict(random: ArgGenerator): CommandArgs {
  return random.nextBoolean(0.3) ? ['SET', random.nextAnyKey(), 'text'] : ['DEL', random.nextKey()];
}

export function generateSteps(workloads: Workloads, seed: number, count: number): Step[] {
  const families = [...workloads];
  const random = new ArgGenerator(seed, [...workloads.keys()]);
  return Array.from({ length: count }, () => {
    const [family, { steps }] = random.pick(families);
    random.family = family;
    const generated = random.nextBoolean(0.02) ? generateTypeConflict(random) : random.pick(steps)(random);
    const commands = (Array.isArray(generated[0]) ? generated : [generated]) as CommandArgs[];
    return commands.map((args) => args.map(String));
  });
}
