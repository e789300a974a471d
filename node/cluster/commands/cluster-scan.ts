/**
 * Scans that are routed by the slot of their cursor, so that one cursor covers a whole cluster.
 *
 *   CLUSTERSCAN cursor-{tag}-0 [options]                   for cluster clients; `tag` hashes to the cursor's slot
 *   SCAN cursor ROUTE tag last-slot [COUNTONLY | options]  for the router and the SDK, under SCAN's permission
 *
 * A page holds only slots that this shard owns. A slot in a key-by-key migration is scanned at the source first, and
 * then, by ASK, at the target. Keys move in that direction only, so each is found on at least one side.
 */
import { createHash } from 'node:crypto';
import type { Call } from '../../execution/call.ts';
import { type Command, defineCommand } from '../../execution/command.ts';
import { KeyScan, removeExpiredKeys, scanSpec } from '../../keys/listing.ts';
import { HASH_LIMIT, hashOrderId } from '../../memory/hash.ts';
import { Args } from '../../protocol/args.ts';
import { ReplyError } from '../../protocol/errors.ts';
import { getCursorSlot, getSlotTag } from '../../protocol/scan-routing.ts';
import { SLOT_COUNT } from '../../protocol/slot.ts';
import { ScanCursor } from '../../types/shared/scan-cursor.ts';
import { finishScan, parseCursor, parseScanOptions } from '../../types/shared/scanning.ts';
import { type ClusterCommandSpec, parseSlotArg } from '../command-spec.ts';
import { createRedirectError } from '../endpoints.ts';
import type { MigrationNode } from '../migration/slot-migrations.ts';
import type { ShardRecord, SlotMigration } from '../protocol/topology/records.ts';

const INVALID_CURSOR = new ReplyError('ERR Invalid cursor');
const WRONG_ROUTE = new ReplyError('ERR the key after ROUTE must hash to the slot of the cursor');
const TARGET_UNKNOWN = new ReplyError('TRYAGAIN Slot is migrating to a shard whose primary is not known yet');
const CURSOR = /^(\w+)-\{\w+\}-\d{1,10}$/;

/** Scans from position `from` and returns the next position, which is `endSlot * HASH_LIMIT` at the end. */
type ReadPage = (from: number, endSlot: number, isUnbounded: boolean) => number;

/** During a migration a node has part of a slot, so its cursors are valid for that migration only. */
function getMigrationOrderId({ name }: SlotMigration): number {
  return createHash('sha1').update(`${hashOrderId} ${name}`).digest().readUIntBE(0, 6);
}

/** Returns the first slot after `slot` that belongs to another shard or is in a key-by-key migration. */
function findEndSlot({ slots, moves: migrations }: ShardRecord, slot: number): number {
  const lastOwnedSlot = slots.find(({ first, last }) => first <= slot && slot <= last)?.last ?? slot;
  return migrations
    .flatMap(({ kind, ranges }) => (kind === 'keys' && ranges[0].first > slot ? ranges[0].first : []))
    .reduce((a, b) => Math.min(a, b), lastOwnedSlot + 1);
}

/** Reads one page of the slots from `cursor.slot` to `lastSlot`. Returns the next cursor, or 0 at the end. */
function scanSlots(
  call: Call,
  cluster: MigrationNode,
  cursor: ScanCursor,
  lastSlot: number,
  readPage: ReadPage,
): number {
  const { slot } = cursor;
  if (slot > lastSlot) return 0;
  const slotStart = slot * HASH_LIMIT;
  const advanceTo = (position: number) => (position < (lastSlot + 1) * HASH_LIMIT ? cursor.advanceTo(position) : 0);
  const access = cluster.migrations.getSlotAccess(slot);
  if (access === undefined || access.state === 'paused') {
    const { hash, isUnbounded } = cursor.resume();
    const endSlot = isUnbounded ? slot + 1 : Math.min(findEndSlot(cluster.view.myShard, slot), lastSlot + 1);
    return advanceTo(readPage(slotStart + hash, endSlot, isUnbounded));
  }

  const orderId = getMigrationOrderId(access.migration);
  if (access.state === 'importing') {
    // A cursor with hash 0 was issued and validated by the source.
    if (!cursor.isAtImportTarget || (cursor.hash !== 0 && !cursor.hasOrder(orderId))) return cursor.restartSlot();
    const nextHash = readPage(slotStart + cursor.hash, slot + 1, false) - slotStart;
    return nextHash < HASH_LIMIT ? cursor.advanceAtImportTarget(nextHash, orderId) : advanceTo(slotStart + nextHash);
  }
  if (cursor.isAtImportTarget && (cursor.hash !== 0 || cursor.hasOrder(orderId))) {
    const target = cluster.view.getPrimary(access.migration.peer);
    throw target
      ? createRedirectError('ASK', target.address, slot, cluster.settings.endpointType, call.client)
      : TARGET_UNKNOWN;
  }
  const { hash, isUnbounded } = cursor.resume(orderId);
  const nextPosition = readPage(slotStart + hash, slot + 1, isUnbounded);
  return nextPosition < slotStart + HASH_LIMIT
    ? cursor.advanceTo(nextPosition, orderId)
    : cursor.advanceAtImportTarget(0, orderId);
}

function createPageReader(keyScan: KeyScan, count: number): ReadPage {
  return (from, endSlot, isUnbounded) => keyScan.run(from, isUnbounded ? Infinity : count, endSlot);
}

function parseOptions({ args, keyspace }: Call) {
  const scanArgs: string[] = [];
  const slots: number[] = [];
  for (let index = 2; index < args.count; index += 2) {
    if (args.is(index, 'SLOT') && index + 1 < args.count) slots.push(parseSlotArg(args, index + 1));
    else scanArgs.push(...args.getTexts(index).slice(0, 2));
  }
  const options = parseScanOptions(Args.from(scanArgs), 0, undefined, keyspace.types);
  if (options.pattern?.slot !== undefined) slots.push(options.pattern.slot);
  // Slots that contradict each other leave an empty range.
  return { ...options, first: Math.max(0, ...slots), last: Math.min(SLOT_COUNT - 1, ...slots) };
}

function formatCursor(cursor: number): string {
  const value = cursor % HASH_LIMIT === 0 && cursor < SLOT_COUNT * HASH_LIMIT ? 0 : cursor;
  return `${value}-{${getSlotTag(getCursorSlot(cursor))}}-0`;
}

/** If the value is not a cursor of the tag's slot, the scan starts at the beginning of that slot. */
function parseClusterCursor(args: Args): ScanCursor {
  const match = CURSOR.exec(args.getText(1));
  if (match === null) throw INVALID_CURSOR;
  const value = Number(match[1]);
  const slot = args.getSlot(1);
  return new ScanCursor(
    Number.isSafeInteger(value) && getCursorSlot(value) === slot ? value : slot * HASH_LIMIT,
    SLOT_COUNT,
  );
}

function runClusterScan(call: Call, cluster: MigrationNode): void {
  const { args, reply } = call;
  const { count, pattern, type, first, last } = parseOptions(call);
  const cursor = args.is(1, '0') ? undefined : parseClusterCursor(args);
  const keyScan = new KeyScan(call, pattern, type);
  const start = reply.size;
  let nextCursor = first > last ? '0' : formatCursor(first * HASH_LIMIT);
  if (cursor !== undefined && cursor.slot >= first) {
    const nextCursorValue = scanSlots(call, cluster, cursor, last, createPageReader(keyScan, count));
    nextCursor = nextCursorValue === 0 ? '0' : formatCursor(nextCursorValue);
  }
  finishScan(reply, start, nextCursor, keyScan.matchCount);
}

/** With COUNTONLY, the reply has a key count instead of keys, and a page covers complete slots. */
function runRoutedScan(call: Call, cluster: MigrationNode): void {
  const { args, db, reply } = call;
  const cursor = parseCursor(args, 1, SLOT_COUNT);
  const lastSlot = parseSlotArg(args, 4);
  if (args.getSlot(3) !== cursor.slot) throw WRONG_ROUTE;
  if (args.count === 6 && args.is(5, 'COUNTONLY')) {
    let keyCount = 0;
    const nextCursor = scanSlots(call, cluster, cursor, lastSlot, (_from, endSlot) => {
      for (let { slot } = cursor; slot < endSlot; slot++) keyCount += db.store.getSlotSize(slot);
      return endSlot * HASH_LIMIT;
    });
    reply.array(2);
    reply.bulkText(String(nextCursor));
    return reply.integer(keyCount);
  }
  const { count, pattern, type } = parseScanOptions(args, 5, undefined, call.keyspace.types);
  const keyScan = new KeyScan(call, pattern, type);
  const start = reply.size;
  finishScan(
    reply,
    start,
    scanSlots(call, cluster, cursor, lastSlot, createPageReader(keyScan, count)),
    keyScan.matchCount,
  );
  removeExpiredKeys(call, keyScan);
}

/** Returns the cluster node's SCAN, which also accepts ROUTE. */
export function defineRoutableScan(cluster: MigrationNode): Command {
  const hasRoute = (args: Args) => args.count >= 5 && args.is(2, 'ROUTE');
  const routedScan = defineCommand({ ...scanSpec, keys: [{ first: 3, last: 3, flags: ['not_key'] }] });
  return defineCommand({
    ...scanSpec,
    getEffectiveCommand: (args) => (hasRoute(args) ? routedScan : undefined),
    run: (call) => (hasRoute(call.args) ? runRoutedScan(call, cluster) : scanSpec.run(call)),
  });
}

const spec = {
  name: 'CLUSTERSCAN',
  summary: 'Lists some keys of the cluster, and a cursor that is routed like a key.',
  syntax: 'cursor [MATCH pattern] [COUNT count] [TYPE type] [SLOT slot]',
  arity: -2,
  flags: ['readonly'],
  acl: ['keyspace'],
  tips: ['nondeterministic_output', 'request_policy:special', 'response_policy:special'],
} as const;

const unroutedCommand = defineCommand(spec);
const routedCommand = defineCommand({ ...spec, keys: [{ first: 1, last: 1, flags: ['not_key'] }] });

export const clusterScanCommand: ClusterCommandSpec<MigrationNode> = {
  ...routedCommand.spec,
  // Cursor 0 and invalid cursors are not routed: any node starts the scan or replies with the error.
  getEffectiveCommand: (args) => (CURSOR.test(args.getExcerpt(1)) ? routedCommand : unroutedCommand),
  run(call, cluster) {
    runClusterScan(call, cluster);
    call.unit.requireLogHead();
  },
};
