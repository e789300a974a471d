/** Commands that are sent to every shard. Each method sends its first sub-requests before it returns. */

import type { Args } from '../../node/protocol/args.ts';
import { Buf } from '../../node/protocol/bytes.ts';
import { performance, sleep } from '../../node/protocol/real-timers.ts';
import type { Backend } from './backend.ts';
import type { CommandInfo } from './catalog.ts';
import type { ClusterConnection } from './cluster-connection.ts';
import { decodeReply, encodeArgs, encodeCommands, encodeError, splitArray } from './codec.ts';
import { Routing } from './command-policies.ts';
import { PARTIAL_MAP_ERROR } from './errors.ts';
import { encodePage, KeyListing } from './key-listing.ts';
import { mergeReplies } from './merge.ts';
import { isSuccess, type Outcome, RawRequest, type Request, RequestFlag, RetryState } from './request.ts';

/**
 * Some clients store a SCAN cursor as a double, and a node's cursor may use 44 of its 53 bits. The shard index and the
 * slot map hash share the other 9 bits, as long as that leaves `MIN_MAP_HASH_VALUES` hash values.
 */
const FREE_CURSOR_VALUES = 2 ** 9;
const MIN_MAP_HASH_VALUES = 64;
/** WAIT must use the shared connection that carried the writes, so it is polled with this short timeout. */
const WAIT_POLL_TIMEOUT_MS = 5;

/** The sub-request for one shard. It is cancelled with its parent. */
class ShardRequest extends RawRequest {
  private readonly parent: Request;

  constructor(parent: Request) {
    super(parent.caller);
    this.parent = parent;
  }

  override get isAwaited(): boolean {
    return this.parent.isAwaited;
  }
}

export class FanOut {
  private readonly backend: Backend;
  private readonly connection: ClusterConnection;
  private readonly command: CommandInfo;
  private readonly request: Request;

  constructor(backend: Backend, connection: ClusterConnection, command: CommandInfo, request: Request) {
    this.backend = backend;
    this.connection = connection;
    this.command = command;
    this.request = request;
  }

  async broadcast(bytes: Buf): Promise<Outcome> {
    const { keyListing } = this.command;
    const listing = keyListing && this.createKeyListing();
    if (listing === undefined) return this.sendToAllShards(bytes);
    const [, pattern] = decodeReply(bytes) as string[];
    return (
      (await (keyListing === 'list' ? listing.listKeys(pattern) : listing.countKeys())) ?? this.sendToAllShards(bytes)
    );
  }

  async scan(args: Args): Promise<Outcome> {
    const [, cursor, ...options] = args.getTexts(0);
    if (!/^\d{1,30}$/.test(cursor)) return encodeError('ERR invalid cursor');
    return this.createKeyListing()?.scan(BigInt(cursor), options) ?? this.scanShards(BigInt(cursor), options);
  }

  private createKeyListing(): KeyListing | undefined {
    if (!this.backend.isCluster || !this.backend.isSlotkeep) return undefined;
    return new KeyListing(this.backend, (slot, bytes) => this.sendToSlot(slot, bytes));
  }

  /** Every shard must reply. Replicas and primaries without slots are included if they are reachable. */
  private async sendToAllShards(bytes: Buf): Promise<Outcome> {
    const { map } = this.backend;
    const { routing, isIdempotent, readsAllKeys } = this.command;
    if (this.backend.isMapPartial) return encodeError(PARTIAL_MAP_ERROR);
    if (map.shards.length === 0) await this.backend.refresh();
    const requiredOutcomes =
      map.shards.length === 0
        ? [this.sendToSlot(0, bytes)]
        : map.shards.map(({ slot }) => this.sendToSlot(slot, bytes));
    const optionalOutcomes = map.nodes
      .filter((node) => !node.isFailed && !map.shards.some(({ primary }) => primary === node))
      .filter((node) => routing === Routing.AllNodes || (node.isPrimary && (!isIdempotent || readsAllKeys)))
      .map((node) => {
        const subRequest = new RawRequest();
        this.connection.sendTo(node, subRequest, bytes);
        return subRequest.outcome;
      });
    const optionalReplies = (await Promise.all(optionalOutcomes)).filter(
      (outcome) => outcome instanceof Buf && !outcome.getText(0, outcome.size).startsWith('-READONLY'),
    );
    return this.mergeOutcomes([...(await Promise.all(requiredOutcomes)), ...optionalReplies]);
  }

  /**
   * For Valkey and Redis: scans the shards in sequence. The cursor encodes the shard index, that shard's cursor and a
   * hash of the slot map. After a failover or a migration the scan restarts: SCAN may repeat keys, but must not miss
   * any.
   */
  private async scanShards(inputCursor: bigint, options: string[]): Promise<Outcome> {
    const { map } = this.backend;
    if (this.backend.isMapPartial) return encodeError(PARTIAL_MAP_ERROR);
    const { fingerprint } = map;
    const shardCount = BigInt(map.shards.length || 1);
    const hashValueCount = BigInt(Math.max(Math.floor(FREE_CURSOR_VALUES / Number(shardCount)), MIN_MAP_HASH_VALUES));
    const slotMapHash = 1n + (BigInt(fingerprint) % (hashValueCount - 1n));
    const position = inputCursor % hashValueCount === slotMapHash ? inputCursor / hashValueCount : 0n;
    const shardIndex = position % shardCount;
    const scanCommand = encodeCommands([['SCAN', position / shardCount, ...options]], 'latin1');
    const outcome = await this.sendToSlot(map.shards[Number(shardIndex)]?.slot ?? 0, scanCommand);
    if (!isSuccess(outcome)) return outcome;
    const [shardCursor, keys] = splitArray(outcome);
    const nextShardCursor = BigInt(decodeReply(new Buf(shardCursor)) as string);
    let cursor =
      (nextShardCursor === 0n ? shardIndex + 1n : nextShardCursor * shardCount + shardIndex) * hashValueCount +
      slotMapHash;
    if (nextShardCursor === 0n && shardIndex + 1n === shardCount) {
      await this.backend.refresh();
      // A cursor below `hashValueCount` restarts the scan under any slot map.
      cursor = map.fingerprint === fingerprint ? 0n : 1n;
    }
    return encodePage(cursor, keys);
  }

  /** Runs WAIT or WAITAOF, whose arguments are the required counts followed by a timeout. */
  async pollWait(args: Args): Promise<Outcome> {
    const argv = args.getTexts(0);
    const timeout = argv.pop() as string;
    if (!/^\d+$/.test(timeout)) return this.broadcast(encodeArgs(args));
    const deadlineMs = performance.now() + (Number(timeout) || Infinity);
    const pollCommand = encodeCommands([[...argv, WAIT_POLL_TIMEOUT_MS]], 'latin1');
    for (;;) {
      const outcome = await this.broadcast(pollCommand);
      if (!isSuccess(outcome) || this.request.isCancelled || performance.now() >= deadlineMs) return outcome;
      if ([decodeReply(outcome)].flat().every((count, i) => Number(count) >= Number(argv[i + 1]))) return outcome;
      await sleep(4 * WAIT_POLL_TIMEOUT_MS);
    }
  }

  private sendToSlot(slot: number, bytes: Buf): Promise<Outcome> {
    const subRequest = new ShardRequest(this.request);
    subRequest.slot = slot;
    subRequest.flags = this.request.flags & RequestFlag.Idempotent;
    const prefix = this.request.retryState?.prefix;
    if (prefix) subRequest.retryState = new RetryState(prefix);
    this.connection.send(subRequest, bytes, 0, bytes.size);
    return subRequest.outcome;
  }

  private mergeOutcomes(outcomes: Outcome[]): Outcome {
    return mergeReplies(this.command, outcomes, this.connection.options.protocol === 3);
  }
}
