/** One client's subscriptions, confirmed and delivered as a single server would. */

import type { Args } from '../../node/protocol/args.ts';
import { Buf } from '../../node/protocol/bytes.ts';
import { ReplyError } from '../../node/protocol/errors.ts';
import {
  type Backend,
  KIND_PREFIXES,
  type Message,
  Subscriber,
  type SubscriberListener,
  type SubscriptionKind,
} from '../core/index.ts';
import { getIdentityKey, type Identity } from './accounts.ts';
import { estimateArgumentBytes, estimateEntryBytes, type StateAccount } from './client-memory.ts';
import type { ReplyCallback } from './reply-queue.ts';

/** V8 hashes a string of 16 KiB or more by its length alone, so a map of such names would take quadratic time. */
const MAX_NAME_BYTES = 16_000;
/** Limits the identities that one client subscribes under, since each has its own connections. */
const MAX_IDENTITY_COUNT = 16;

function estimateNameBytes(names: readonly string[]): number {
  return names.reduce((totalBytes, name) => totalBytes + estimateEntryBytes(name.length), 0);
}

interface SubscriptionsOwner {
  readonly context: { readonly backend: Backend };
  readonly identity: Identity;
  readonly state: StateAccount;
  readonly client: { close(reason: string): void };
  push(write: ReplyCallback): void;
}

export class Subscriptions implements SubscriberListener {
  private readonly owner: SubscriptionsOwner;
  private readonly names: Record<SubscriptionKind, Map<string, Subscriber>> = {
    channel: new Map(),
    pattern: new Map(),
    shard: new Map(),
  };
  private totalCount = 0;
  /** The subscribers by identity key. A subscription stays with the identity that created it. */
  private readonly subscribers = new Map<string, Subscriber>();

  constructor(owner: SubscriptionsOwner) {
    this.owner = owner;
  }

  get isActive(): boolean {
    return this.totalCount > 0;
  }

  /** True for a subscribed RESP2 connection, which accepts only subscription commands, PING, QUIT and RESET. */
  get isExclusive(): boolean {
    return this.totalCount > 0 && this.owner.identity.protocol === 2;
  }

  /** Returns the arguments as names. Throws OOM before converting more names than a client can be subscribed to. */
  readNames(args: Args): string[] {
    const { state } = this.owner;
    state.checkCapacity('subscriptions', estimateArgumentBytes(args, 1) - state.get('subscriptions'));
    return args.getTexts(1);
  }

  async subscribe(kind: SubscriptionKind, names: string[]): Promise<ReplyCallback> {
    const { context, identity, state } = this.owner;
    const key = getIdentityKey(identity);
    if (names.some(({ length }) => length > MAX_NAME_BYTES)) {
      throw new ReplyError(
        `ERR through the router, a channel or pattern cannot be longer than ${MAX_NAME_BYTES} bytes`,
      );
    }
    if (this.subscribers.size >= MAX_IDENTITY_COUNT && !this.subscribers.has(key)) {
      throw new ReplyError(`ERR a connection cannot have subscriptions under more than ${MAX_IDENTITY_COUNT} logins`);
    }
    const addedNames = [...new Set(names)].filter((name) => !this.names[kind].has(name));
    const stateBytes = state.get('subscriptions');
    state.resize('subscriptions', stateBytes + estimateNameBytes(addedNames));
    const subscriber = this.subscribers.get(key) ?? new Subscriber(context.backend, identity, this);
    this.subscribers.set(key, subscriber);
    try {
      await Promise.all(addedNames.map((name) => subscriber.subscribe(kind, name)));
    } catch (error) {
      for (const name of addedNames) void subscriber.unsubscribe(kind, name);
      state.resize('subscriptions', stateBytes);
      if (this.totalCount === 0) this.close();
      throw error;
    }
    return this.applyAndConfirm(kind, 'subscribe', names, (name) =>
      this.names[kind].set(name, this.names[kind].get(name) ?? subscriber),
    );
  }

  /** If `requestedNames` is empty, unsubscribes from all names of this `kind`. */
  async unsubscribe(kind: SubscriptionKind, requestedNames: string[]): Promise<ReplyCallback> {
    const names = requestedNames.length > 0 ? requestedNames : [...this.names[kind].keys()];
    const removedNames = [...new Set(names)].filter((name) => this.names[kind].has(name));
    const { state } = this.owner;
    state.resize('subscriptions', state.get('subscriptions') - estimateNameBytes(removedNames));
    await Promise.all(removedNames.map((name) => this.names[kind].get(name)?.unsubscribe(kind, name)));
    const reply = this.applyAndConfirm(kind, 'unsubscribe', names.length > 0 ? names : [null], (name) =>
      this.names[kind].delete(name),
    );
    if (this.totalCount === 0) this.close();
    return reply;
  }

  close(): void {
    for (const subscriber of this.subscribers.values()) subscriber.close();
    this.subscribers.clear();
    for (const names of Object.values(this.names)) names.clear();
    this.totalCount = 0;
    this.owner.state.resize('subscriptions', 0);
  }

  private applyAndConfirm(
    kind: SubscriptionKind,
    verb: string,
    names: (string | null)[],
    apply: (name: string) => void,
  ): ReplyCallback {
    const { channel, pattern, shard } = this.names;
    const counts = names.map((name) => {
      if (name !== null) apply(name);
      return kind === 'shard' ? shard.size : channel.size + pattern.size;
    });
    this.totalCount = channel.size + pattern.size + shard.size;
    return (writer) => {
      for (const [i, name] of names.entries()) {
        writer.push(3);
        writer.bulkText(`${KIND_PREFIXES[kind]}${verb}`);
        if (name === null) writer.null();
        else writer.bulkText(name);
        writer.integer(counts[i]);
      }
    };
  }

  onRevoked(): void {
    this.owner.client.close('its user lost the permission for a subscribed channel');
  }

  onMessage({ kind, name, channel, payload }: Message): void {
    this.owner.push((writer) => {
      writer.push(kind === 'pattern' ? 4 : 3);
      writer.bulkText(`${KIND_PREFIXES[kind]}message`);
      if (kind === 'pattern') writer.bulkText(name);
      for (const bytes of [channel, payload]) writer.bulk(new Buf(bytes), 0, bytes.length);
    });
  }
}
