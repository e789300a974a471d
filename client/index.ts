/** The public exports of `slotkeep`. */
/// <reference types="node" preserve="true" />
export { type Client, createClient } from './client.ts';
export type { BitfieldOperation } from './commands/bitmaps.ts';
export type { Entries, Key, Value } from './commands/define.ts';
export type { GeoArea, Position } from './commands/geo.ts';
export type { RawReply } from './commands/replies.ts';
export type { ScoredMember } from './commands/sorted-sets.ts';
export type { StreamPosition, Trim } from './commands/streams.ts';
export type { SetOptions } from './commands/strings.ts';
export { type ErrorCode, SlotkeepError } from './errors.ts';
export type { CallOptions, ClientOptions } from './options.ts';
export { defineScript, type Script, type ScriptOptions } from './script.ts';
export type { Message, SubscribeOptions, Subscription } from './subscription.ts';
export type { Transaction } from './transaction.ts';
