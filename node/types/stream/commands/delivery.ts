/**
 * The deliveries to one consumer during one XREADGROUP, XCLAIM or XAUTOCLAIM.
 *
 * These commands depend on the clock, so none is propagated verbatim. Each changed pending entry is propagated as an
 * XCLAIM that forces its new state, and the group's position as XGROUP SETID.
 */

import type { Call } from '../../../execution/call.ts';
import type { Entry } from '../../../keyspace/entry.ts';
import { defineKeyEvent } from '../../../keyspace/events.ts';
import type { Effects } from '../../../log/effects.ts';
import { type Consumers, type Groups, NEVER_ACTIVE } from '../groups.ts';
import type { StreamId } from '../id.ts';
import { addName } from './common.ts';
import { addIdToEffect } from './ids.ts';

const CREATE_CONSUMER_EVENT = defineKeyEvent('xgroup-createconsumer', 't');

/** Moves the cursor to the consumer that argument `index` names. Returns true if it was created. */
export function addConsumer(call: Call, entry: Entry, consumers: Consumers, index: number): boolean {
  if (!addName(consumers.names, call.args, index)) return false;
  consumers.seenAtMs = call.unit.nowMs;
  consumers.activeAtMs = NEVER_ACTIVE;
  call.db.markDirty(entry, CREATE_CONSUMER_EVENT);
  return true;
}

class Delivery {
  /** Set by `begin`. The consumer's name is the argument after the group's. */
  private call!: Call;
  private entry!: Entry;
  private group!: Groups;
  private groupIndex = 0;
  private isNewConsumer = false;
  private hasPropagatedClaim = false;

  /** Returns the consumer, creating it if needed. */
  begin(call: Call, entry: Entry, group: Groups, groupIndex: number): Consumers {
    const { consumers } = group;
    this.group = group;
    this.call = call;
    this.entry = entry;
    this.groupIndex = groupIndex;
    this.hasPropagatedClaim = false;
    this.isNewConsumer = addConsumer(call, entry, consumers, groupIndex + 1);
    consumers.seenAtMs = call.unit.nowMs;
    return consumers;
  }

  /** Propagates the state of the pending entry at the cursor. If the stream has no entry `id`, a replay removes it. */
  propagateClaim(id: StreamId): void {
    const { call, entry, group, groupIndex } = this;
    const { effects } = call;
    this.hasPropagatedClaim = true;
    call.db.markDirty(entry);
    effects.add('XCLAIM');
    if (!effects.isActive) return;
    const { deliveredAtMs, deliveryCount } = group.pending;
    effects.bytes(entry.buf, entry.keyStart, entry.keySize).args(call.args, groupIndex, groupIndex + 2);
    addIdToEffect(effects.integer(0), id).text('TIME').integer(deliveredAtMs).text('RETRYCOUNT').integer(deliveryCount);
    addIdToEffect(effects.text('FORCE').text('JUSTID').text('LASTID'), group.lastId);
  }

  /** Propagates the changes to the group. `hasLastIdChanged` is true if the group's last id has changed. */
  end(hasLastIdChanged: boolean): void {
    this.propagateGroupChanges(hasLastIdChanged);
    // This object is shared by all nodes, and must not retain one that is disposed.
    this.call = undefined as never;
  }

  private propagateGroupChanges(hasLastIdChanged: boolean): void {
    const { call, entry, group, groupIndex } = this;
    const { effects, args } = call;
    // A logged claim creates the consumer too.
    if (this.isNewConsumer && !this.hasPropagatedClaim)
      this.propagateGroupCommand('CREATECONSUMER').arg(args, groupIndex + 1);
    if (!hasLastIdChanged) return;
    if (!this.hasPropagatedClaim) call.db.markDirty(entry);
    this.propagateGroupCommand('SETID');
    if (effects.isActive) addIdToEffect(effects, group.lastId).text('ENTRIESREAD').integer(group.entriesRead);
  }

  private propagateGroupCommand(subcommand: string): Effects {
    const { call, entry } = this;
    const effects = call.effects.add('XGROUP').text(subcommand);
    return effects.bytes(entry.buf, entry.keyStart, entry.keySize).arg(call.args, this.groupIndex);
  }
}

export const delivery = new Delivery();
