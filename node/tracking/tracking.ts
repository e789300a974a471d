/** Client-side caching: sends invalidations for keys that clients may have cached. Inactive while no client tracks. */

import type { Call, Observer } from '../execution/call.ts';
import type { Client } from '../execution/client.ts';
import type { ClientRegistry } from '../execution/client-registry.ts';
import type { Command } from '../execution/command.ts';
import type { Executor } from '../execution/executor.ts';
import { BackgroundTask, type Job } from '../keyspace/background.ts';
import type { Database } from '../keyspace/database.ts';
import type { Entry } from '../keyspace/entry.ts';
import type { KeyEvent, KeyListener } from '../keyspace/events.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { ByteStringMap } from '../memory/strings.ts';
import { findKeyIndexes } from '../protocol/key-specs.ts';
import { Reader, TrackingTable } from './tracking-table.ts';

export type TrackingMode = 'default' | 'bcast' | 'optin' | 'optout';

export interface TrackingOptions {
  mode: TrackingMode;
  /** The client's own writes are not reported to it. */
  noLoop: boolean;
  /** The id of the client that receives the invalidations instead, or 0. */
  redirectId: number;
  prefixes: string[];
}

export interface Tracker extends TrackingOptions {
  readonly client: Client;
  readonly reader: Reader;
  /** An upper bound of the invalidations that its receiver has not read. */
  unreadBytes: number;
  /** True if CLIENT CACHING applies to the next command. */
  hasCachingOverride: boolean;
  isRedirectBroken: boolean;
}

interface Prefix {
  readonly text: string;
  readonly trackers: Set<Tracker>;
  /** The keys changed by the current unit, each with its writer, or undefined if there were several or none. */
  readonly changed: ByteStringMap<Client | undefined>;
}

/** Changes attributed to the node, even if a client's command triggers them. */
const NODE_EVENTS = new Set(['expired', 'hexpired', 'evicted']);
const EVICTIONS_PER_STEP = 256;
/** Heap sizes: a Prefix with its collections, and an entry of its `changed`, apart from the characters. */
const PREFIX_OVERHEAD_BYTES = 720;
const CHANGE_OVERHEAD_BYTES = 64;
/** A unit that changes more keys than fit this is broadcast in several messages. */
const MAX_PENDING_CHANGE_BYTES = 8 * 2 ** 20;
/** Invalidations arrive whether or not a client reads, and normal clients have no output limit by default. */
const MAX_UNREAD_BYTES = 256 * 2 ** 20;

export function estimatePrefixBytes(textBytes: number): number {
  return textBytes + PREFIX_OVERHEAD_BYTES;
}

function accountForPrefix(client: Client, text: string, sign: 1 | -1): void {
  const deltaBytes = sign * estimatePrefixBytes(text.length);
  client.stateBytes += deltaBytes;
  client.stateBudget.addBytes(deltaBytes);
}

export class Tracking implements KeyListener, Observer {
  /** By client id. */
  readonly trackers = new Map<number, Tracker>();
  readonly table: TrackingTable;
  readonly prefixes = new ByteStringMap<Prefix>();
  private readonly keyspace: Keyspace;
  private readonly executor: Executor;
  readonly clients: ClientRegistry;
  private readonly changedPrefixes = new Set<Prefix>();
  private readonly shrinkTask: BackgroundTask;
  private readonly sweepTask: BackgroundTask;
  private pendingChangeBytes = 0;
  private maxKeys = 0;
  /** The client whose command is running. */
  private writer: Client | undefined = undefined;
  /** True if all keys were invalidated and no command has run since, so flushing another database sends nothing. */
  private hasFlushed = false;

  constructor(keyspace: Keyspace, executor: Executor, clients: ClientRegistry) {
    this.keyspace = keyspace;
    this.table = new TrackingTable(keyspace.budgets.trackingTable);
    this.executor = executor;
    this.clients = clients;
    this.shrinkTask = new BackgroundTask(keyspace.background, () => this.shrink());
    this.sweepTask = new BackgroundTask(keyspace.background, () => this.sweep());
  }

  setMaxKeys(maxKeys: number): void {
    this.maxKeys = maxKeys;
    this.enforceTableLimit();
  }

  /** `options.prefixes` are added to the client's existing prefixes. The other options replace the previous ones. */
  start(client: Client, options: TrackingOptions): void {
    if (client.isClosed) return;
    const previous = this.trackers.get(client.id);
    const state = previous ?? { client, reader: new Reader(client.id), unreadBytes: 0, hasCachingOverride: false };
    const tracker: Tracker = Object.assign(state, options, {
      prefixes: previous?.prefixes ?? [],
      isRedirectBroken: false,
    });
    this.trackers.set(client.id, tracker);
    for (const text of options.prefixes) {
      const prefix = this.prefixes.get(text) ?? { text, trackers: new Set(), changed: new ByteStringMap() };
      if (prefix.trackers.has(tracker)) continue;
      this.prefixes.set(text, prefix);
      prefix.trackers.add(tracker);
      tracker.prefixes.push(prefix.text);
      accountForPrefix(client, text, 1);
    }
    client.onReset(this.stop);
    this.keyspace.addListener(this);
    this.executor.addObserver(this);
  }

  readonly stop = ({ id }: Client): void => {
    const tracker = this.trackers.get(id);
    if (tracker === undefined) return;
    this.trackers.delete(id);
    for (const text of tracker.prefixes) {
      const { trackers } = this.prefixes.get(text) as Prefix;
      trackers.delete(tracker);
      if (trackers.size === 0) this.prefixes.delete(text);
      accountForPrefix(tracker.client, text, -1);
    }
    this.table.closeReader(tracker.reader);
    if (this.trackers.size > 0) return this.startSweepIfNeeded();
    this.table.clear();
    this.writer = undefined;
    this.hasFlushed = false;
    this.keyspace.removeListener(this);
    this.executor.removeObserver(this);
  };

  beforeCommand({ client }: Call): void {
    this.writer = client;
    this.hasFlushed = false;
  }

  afterCommand({ args, client, canSuspend }: Call, command: Command): void {
    this.writer = undefined;
    const tracker = this.trackers.get(client.id);
    if (tracker === undefined) return;
    const { mode, hasCachingOverride } = tracker;
    const tracksReads = mode === 'optin' ? hasCachingOverride : mode !== 'bcast' && !hasCachingOverride;
    // For a script, the keys of the commands that it calls are tracked, not its declared keys.
    if (tracksReads && command.categories.includes('read')) {
      for (const index of findKeyIndexes(command.keys, args)) {
        this.table.add(args.getText(index), tracker.reader);
        this.enforceTableLimit();
      }
    }
    // CLIENT CACHING applies to an entire transaction or script.
    if (canSuspend && command.name !== 'multi' && command.parent?.name !== 'client') tracker.hasCachingOverride = false;
  }

  onKeyChanged(_db: Database, entry: Entry, event: KeyEvent): void {
    const key = entry.buf.getText(entry.keyStart, entry.keySize);
    const writer = NODE_EVENTS.has(event.name) ? undefined : this.writer;
    this.invalidate(key, writer);
    for (const prefix of this.prefixes.values()) {
      if (!key.startsWith(prefix.text)) continue;
      const { changed } = prefix;
      changed.set(key, changed.has(key) && changed.get(key) !== writer ? undefined : writer);
      if (this.changedPrefixes.size === 0) this.keyspace.unit.defer(this.broadcast);
      this.changedPrefixes.add(prefix);
      this.pendingChangeBytes += key.length + CHANGE_OVERHEAD_BYTES;
    }
    if (this.pendingChangeBytes > MAX_PENDING_CHANGE_BYTES) this.broadcast();
  }

  onKeysReplaced(): void {
    if (this.hasFlushed) return;
    this.hasFlushed = true;
    this.table.clear();
    for (const { reader } of this.trackers.values()) reader.keyCount = 0;
    for (const tracker of this.trackers.values()) this.send(tracker, undefined);
  }

  private invalidate(key: string, writer: Client | undefined): void {
    for (const { clientId } of this.table.take(key)) {
      const tracker = this.trackers.get(clientId);
      if (tracker === undefined || (tracker.noLoop && tracker.client === writer)) continue;
      this.send(tracker, [key]);
    }
  }

  private readonly broadcast = (): void => {
    for (const { trackers, changed } of this.changedPrefixes) {
      const changedKeys = [...changed.keys()];
      for (const tracker of trackers) {
        const keys = tracker.noLoop ? changedKeys.filter((key) => changed.get(key) !== tracker.client) : changedKeys;
        if (keys.length > 0) this.send(tracker, keys);
      }
      changed.clear();
    }
    this.changedPrefixes.clear();
    this.pendingChangeBytes = 0;
  };

  /**
   * An evicted key is invalidated, since a later change would not be reported. Returns true if more may need eviction.
   */
  private evictBatch(): boolean {
    for (let i = 0; i < EVICTIONS_PER_STEP; i++) {
      const key = this.table.findEvictionCandidate(this.maxKeys);
      if (key === undefined) return false;
      this.invalidate(key, undefined);
    }
    return true;
  }

  private enforceTableLimit(): void {
    if (this.evictBatch()) this.shrinkTask.start();
  }

  private *shrink(): Job {
    while (this.evictBatch()) yield;
  }

  private startSweepIfNeeded(): void {
    if (this.table.needsSweep) this.sweepTask.start();
  }

  private *sweep(): Job {
    while (this.table.needsSweep) yield* this.table.sweep();
  }

  /** Invalidates `keys`, or all keys if it is undefined. */
  private send(tracker: Tracker, keys: string[] | undefined): void {
    const { client, redirectId } = tracker;
    const receiver = redirectId === 0 ? client : this.clients.find(redirectId);
    if (receiver === undefined) {
      tracker.isRedirectBroken = true;
      if (!client.reply.resp3) return;
      const pushes = client.getPushWriter();
      pushes.push(2);
      pushes.bulkText('tracking-redir-broken');
      return pushes.integer(redirectId);
    }
    const { resp3 } = receiver.reply;
    // RESP2 can deliver an invalidation only as a pub/sub message.
    if (!resp3 && (redirectId === 0 || receiver.outputClass !== 'pubsub')) return;
    tracker.unreadBytes = Math.min(tracker.unreadBytes, receiver.connection?.pendingOutputBytes ?? 0);
    if (tracker.unreadBytes > MAX_UNREAD_BYTES) {
      return receiver.connection?.drop(`its unread invalidations exceeded ${MAX_UNREAD_BYTES} bytes`);
    }
    const pushes = receiver.getPushWriter();
    const messageStart = pushes.size;
    pushes.rawText(resp3 ? '>2\r\n$10\r\ninvalidate\r\n' : '*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n');
    if (keys === undefined) pushes.null();
    else pushes.bulkTexts(keys);
    tracker.unreadBytes += pushes.size - messageStart;
  }
}
