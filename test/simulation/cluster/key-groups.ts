/** The keys of the workload. Each group has one hash tag, and so one slot. */
import type { Command } from './connection.ts';

export interface KeyGroup {
  readonly tag: string;
  readonly slot: number;
}

/** With up to three shards, each shard starts with at least one of these, and keeps it. */
export const FIXED_GROUPS: readonly KeyGroup[] = [
  { tag: '{b}', slot: 3300 },
  { tag: '{c}', slot: 7365 },
  { tag: '{a}', slot: 15_495 },
];

export const MIGRATING_GROUPS: readonly KeyGroup[] = [
  { tag: '{f}', slot: 3168 },
  { tag: '{d}', slot: 11_298 },
];

export function listFillerKeys({ tag }: KeyGroup, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${tag}filler:${index}`);
}

/** Returns a command for each part of the data of `group`. They are single-key, except for the filler keys. */
export function buildReadCommands(group: KeyGroup, fillerCount: number) {
  const { tag } = group;
  return {
    register: ['GET', `${tag}register`],
    list: ['LRANGE', `${tag}list`, 0, -1],
    journal: ['LRANGE', `${tag}journal`, 0, -1],
    counter: ['GET', `${tag}counter`],
    hash: ['HKEYS', `${tag}hash`],
    set: ['SMEMBERS', `${tag}set`],
    sortedSet: ['ZRANGE', `${tag}sorted-set`, 0, -1],
    stream: ['XRANGE', `${tag}stream`, '-', '+'],
    randomSet: ['SMEMBERS', `${tag}random-set`],
    expiry: ['PEXPIRETIME', `${tag}register`],
    filler: ['MGET', ...listFillerKeys(group, fillerCount)],
    large: ['HVALS', `${tag}large`],
  } satisfies Record<string, Command>;
}
