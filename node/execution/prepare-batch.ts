/** Prepares a batch of requests: looks up their commands, and prefetches their keys into the CPU cache. */
import type { KeyStore } from '../keyspace/key-store.ts';
import { addPrefetchMember, prefetchMembers, shouldPrefetchMembers } from '../keyspace/member-prefetch.ts';
import { addPrefetchKeys, prefetchKeys, shouldPrefetchKeys } from '../keyspace/prefetch.ts';
import type { Args } from '../protocol/args.ts';
import type { RequestBatch } from '../protocol/request-parser.ts';
import type { Command } from './command.ts';
import type { CommandTable } from './command-table.ts';

/** A second lookup is wasted on small collections, so only one request in this many is probed for a large one. */
const PROBE_INTERVAL = 16;
/** With fewer requests, overlapping their cache misses gains too little. */
const MIN_BATCH_FOR_MEMBERS = 4;
const FIRST_SCRIPT_KEY = 3;

/** Stores the command of request i in `batchCommands[i]`. Overwrites `args`. */
export function prepareBatch(
  batch: RequestBatch,
  commands: CommandTable,
  store: KeyStore,
  args: Args,
  batchCommands: (Command | undefined)[],
): void {
  if (findCommands(batch, commands, store, args, batchCommands)) prefetchKeys(store);
  if (batch.count >= MIN_BATCH_FOR_MEMBERS) prefetchBatchMembers(batch, store, args, batchCommands);
}

/** The first step of `prepareBatch`. Returns true if it queued keys; the caller must then call `prefetchKeys`. */
export function findCommands(
  batch: RequestBatch,
  commands: CommandTable,
  store: KeyStore,
  args: Args,
  batchCommands: (Command | undefined)[],
): boolean {
  const shouldPrefetch = shouldPrefetchKeys(store);
  for (let i = 0; i < batch.count; i++) {
    batch.open(i, args);
    const command = commands.find(args);
    batchCommands[i] = command;
    if (!shouldPrefetch || command === undefined) continue;
    if (command.getEffectiveCommand !== undefined) addScriptPrefetchKeys(store, args);
    if (command.keys.first === 0) continue;
    const { first, last, step } = command.keys;
    addPrefetchKeys(store, args, first, last < 0 ? args.count + last : Math.min(last, args.count - 1), step);
  }
  return shouldPrefetch;
}

/** A script nearly always accesses its declared keys. Only a one-digit key count is handled here. */
function addScriptPrefetchKeys(store: KeyStore, args: Args): void {
  if (args.count <= FIRST_SCRIPT_KEY || args.getSize(FIRST_SCRIPT_KEY - 1) !== 1) return;
  const count = args.buf.bytes[args.getStart(FIRST_SCRIPT_KEY - 1)] - 48;
  addPrefetchKeys(store, args, FIRST_SCRIPT_KEY, Math.min(FIRST_SCRIPT_KEY + count, args.count) - 1, 1);
}

function prefetchBatchMembers(
  batch: RequestBatch,
  store: KeyStore,
  args: Args,
  batchCommands: (Command | undefined)[],
): void {
  let shouldPrefetch = false;
  for (let i = 0, candidateCount = 0; i < batch.count; i++) {
    const command = batchCommands[i];
    if (command === undefined || command.memberArgIndex === 0) continue;
    if (!shouldPrefetch && candidateCount++ % PROBE_INTERVAL !== 0) continue;
    batch.open(i, args);
    if (!command.acceptsArgCount(args.count)) continue;
    shouldPrefetch ||= shouldPrefetchMembers(store, args);
    if (shouldPrefetch)
      addPrefetchMember(
        store,
        args,
        command.memberArgIndex < 0 ? args.count + command.memberArgIndex : command.memberArgIndex,
      );
  }
  if (shouldPrefetch) prefetchMembers();
}
