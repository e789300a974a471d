/**
 * The declaration of settings. Files, flags, CONFIG and the manual all derive from the declaration.
 *
 * A definition is immutable and belongs to the process. Its value belongs to a node: see `Config.get`.
 */
import assert from 'node:assert';
import type { ValueType } from './value-types.ts';

export const KIB = 2 ** 10;
export const MIB = 2 ** 20;
export const GIB = 2 ** 30;

/** The headings of the manual, in order. */
export const TOPICS = [
  'General',
  'Network',
  'Clients',
  'Security',
  'TLS',
  'Memory and notifications',
  'Encodings',
  'Persistence',
  'Replication',
  'Cluster',
  'Observability',
] as const;

export interface SettingOptions<T> {
  /** Other names of the setting in Redis or Valkey. */
  readonly aliases?: readonly string[];
  /** The alias that CONFIG REWRITE writes, if Redis would not start with the primary name. */
  readonly savedAs?: string;
  /** Read at startup only: CONFIG SET rejects it. */
  readonly immutable?: boolean;
  /** CONFIG SET needs `enable-protected-configs`, because a client could use it to write files anywhere. */
  readonly protected?: boolean;
  /** The value is redacted in logs and error messages. */
  readonly secret?: boolean;
  /** The value names a file, so setting the same value again counts as a change. */
  readonly isReread?: boolean;
  /** An option for tests and debugging: CONFIG GET returns it by its exact name only. */
  readonly hidden?: boolean;
  /** Returns a warning for the log if `value` puts data at risk. */
  describeRisk?(value: T): string | false;
}

export interface SettingDefinition<T = unknown> extends SettingOptions<T> {
  readonly name: string;
  /** `Foreign` marks a setting of Redis or Valkey that nothing reads. Its summary states why. */
  readonly topic: (typeof TOPICS)[number] | 'Foreign';
  readonly type: ValueType<T>;
  readonly defaultValue: T;
  readonly summary: string;
}

const definitionsByName = new Map<string, SettingDefinition>();

/** Every definition, by name and by alias. Only for names from users: code imports the definition that it needs. */
export const SETTINGS_BY_NAME: ReadonlyMap<string, SettingDefinition> = definitionsByName;

/** Call this at the top level of a module that is loaded before the configuration is parsed, never in a lazy import. */
export function defineSetting<T>(
  definition: SettingDefinition<NoInfer<T>> & { type: ValueType<T> },
): SettingDefinition<T> {
  for (const name of [definition.name, ...(definition.aliases ?? [])]) {
    assert(!definitionsByName.has(name), `the setting ${name} is declared twice`);
    definitionsByName.set(name, definition);
  }
  return definition;
}

/** Returns each definition once, in the order of the topics. */
export function listSettings(): SettingDefinition[] {
  const definitions = [...new Set(definitionsByName.values())];
  return [...TOPICS, 'Foreign'].flatMap((topic) => definitions.filter((definition) => definition.topic === topic));
}
