/** The events through which the keyspace reports its changes. */
import type { Buf } from '../protocol/bytes.ts';
import type { Database } from './database.ts';
import type { Entry } from './entry.ts';

/** The letters of `notify-keyspace-events`, and a class for events that only listeners receive. */
export type EventClass = 'g' | '$' | 'l' | 's' | 'h' | 'z' | 'x' | 'e' | 't' | 'm' | 'd' | 'n' | 'unpublished';

/** A change to a key, named as in keyspace notifications. */
export interface KeyEvent {
  readonly name: string;
  readonly eventClass: EventClass;
}

/** Define each event once, at the top of the file that raises it. */
export function defineKeyEvent(name: string, eventClass: EventClass): KeyEvent {
  return { name, eventClass };
}

export const DEL_EVENT = defineKeyEvent('del', 'g');
export const EXPIRE_EVENT = defineKeyEvent('expire', 'g');
export const PERSIST_EVENT = defineKeyEvent('persist', 'g');
export const EXPIRED_EVENT = defineKeyEvent('expired', 'x');
export const EVICTED_EVENT = defineKeyEvent('evicted', 'e');
export const NEW_EVENT = defineKeyEvent('new', 'n');
export const KEY_MISS_EVENT = defineKeyEvent('keymiss', 'm');
/** A change of a stream's groups that has no notification of its own. */
export const METADATA_EVENT = defineKeyEvent('metadata', 'unpublished');

/**
 * Implemented by WATCH, blocking and tracking, each registered only while needed. A listener runs in the middle of a
 * command and must not modify a key; `unit.defer` schedules such work.
 */
export interface KeyListener {
  /** `onKeyChanged` is skipped for the writes that `Database.markDirty` reports. */
  readonly ignoresMetadata?: boolean;
  /** Called after a key is modified, or before it is deleted. */
  onKeyChanged(db: Database, entry: Entry, event: KeyEvent): void;
  /** Called before all keys of `db` are replaced by those of `replacement`, or flushed if that is undefined. */
  onKeysReplaced(db: Database, replacement: Database | undefined): void;
}

/** Publishes keyspace notifications. */
export interface Notifier {
  notify(db: Database, key: Buf, keyStart: number, keySize: number, event: KeyEvent): void;
}
