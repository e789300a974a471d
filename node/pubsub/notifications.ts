/** Publishes keyspace notifications, as configured by `notify-keyspace-events`. */
import type { Database } from '../keyspace/database.ts';
import type { KeyEvent, Notifier } from '../keyspace/events.ts';
import { ArgsBuilder } from '../protocol/args.ts';
import { type Buf, copyBytes, writeText } from '../protocol/bytes.ts';
import type { PubSub } from './pubsub.ts';

/** The class `A` excludes key misses and new keys. */
const CLASSES_IN_ALL = 'g$lshzxetd';
const MAX_REUSED_KEY_BYTES = 4096;

export class KeyspaceNotifier implements Notifier {
  private readonly pubsub: PubSub;
  private readonly classes: ReadonlySet<string>;
  private readonly byKey: boolean;
  private readonly byEvent: boolean;
  private readonly builder = new ArgsBuilder();
  /** The channel prefixes, by database index. */
  private readonly prefixes: { byKey: string; byEvent: string }[] = [];

  constructor(pubsub: PubSub, letters: string) {
    this.pubsub = pubsub;
    this.classes = new Set(letters.replace('A', () => CLASSES_IN_ALL));
    this.byKey = letters.includes('K');
    this.byEvent = letters.includes('E');
  }

  notify({ index }: Database, key: Buf, keyStart: number, keySize: number, { name, eventClass }: KeyEvent): void {
    const { pubsub } = this;
    if (pubsub.subscribers.size === 0 || !this.classes.has(eventClass)) return;
    this.prefixes[index] ??= { byKey: `__keyspace@${index}__:`, byEvent: `__keyevent@${index}__:` };
    const { byKey, byEvent } = this.prefixes[index];
    const builder = keySize > MAX_REUSED_KEY_BYTES ? new ArgsBuilder() : this.builder;
    const { args } = builder;
    if (this.byKey) {
      const offset = builder.reset().reserve(byKey.length + keySize);
      copyBytes(key, keyStart, args.buf, writeText(byKey, args.buf, offset), keySize);
      pubsub.deliver(builder.addText(name).args, 0, false);
    }
    if (this.byEvent) {
      const offset = builder.reset().reserve(byEvent.length + name.length);
      writeText(name, args.buf, writeText(byEvent, args.buf, offset));
      pubsub.deliver(builder.add(key, keyStart, keySize).args, 0, false);
    }
  }
}
