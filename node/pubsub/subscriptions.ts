/** The subscriptions of one kind: channels, patterns or shard channels. */

import type { Client } from '../execution/client.ts';
import { KeyRegistry, type RegisteredKey } from '../execution/key-registry.ts';
import type { Args } from '../protocol/args.ts';
import { estimateGlobBytes } from '../protocol/glob.ts';

/** A channel or a pattern. Its waiters are its subscribers. */
export type Topic = RegisteredKey<Client>;

/** Subscriptions belong to no database. */
const ANY_DATABASE = 0;

export class Subscriptions {
  /** The prefix of `subscribe`, `unsubscribe` and `message` for this kind. */
  readonly prefix: '' | 'p' | 's';
  private readonly registry: KeyRegistry<Client>;
  private readonly byClient = new Map<Client, Set<Topic>>();

  constructor(prefix: Subscriptions['prefix']) {
    this.prefix = prefix;
    this.registry = new KeyRegistry((client) => client, prefix === 'p' ? estimateGlobBytes : undefined);
  }

  get size(): number {
    return this.registry.size;
  }

  listTopics(): Topic[] {
    return this.registry.listKeys();
  }

  find(args: Args, index: number): Topic | undefined {
    return this.registry.findArg(ANY_DATABASE, args, index);
  }

  getClientTopics(client: Client): Topic[] {
    return [...(this.byClient.get(client) ?? [])];
  }

  getClientCount(client: Client): number {
    return this.byClient.get(client)?.size ?? 0;
  }

  /** Throws a ReplyError if subscribing to the arguments from index 1 on would exceed the memory budget. */
  checkCapacity(client: Client, args: Args): void {
    client.checkStateCapacity(this.registry.estimateBytes(args, 1, args.count - 1));
  }

  add(client: Client, args: Args, index: number): Topic {
    const topic = this.registry.add(ANY_DATABASE, args, index, client);
    this.byClient.set(client, (this.byClient.get(client) ?? new Set<Topic>()).add(topic));
    return topic;
  }

  remove(client: Client, topic: Topic): void {
    const topics = this.byClient.get(client);
    this.registry.remove(topic, client);
    if (topics?.delete(topic) && topics.size === 0) this.byClient.delete(client);
  }
}
