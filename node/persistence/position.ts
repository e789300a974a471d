/** The node's position in the change log, and the RDB aux fields that record it. */
import type { Keyspace } from '../keyspace/keyspace.ts';
import { createReplicationIds } from '../log/history.ts';
import { formatTerms, parseTerms, type TermStart } from '../log/terms.ts';
import type { AuxFields } from './rdb/save.ts';
import type { Position } from './storage.ts';

export const INCARNATION_FIELD = 'slotkeep-incarnation';
const TERMS_FIELD = 'slotkeep-terms';

export function getPosition({ history, log, unit }: Keyspace): Position {
  return { replicationIds: history.current, offset: log.head, dbIndex: unit.effects.headDbIndex };
}

export function moveLogTo({ history, log, unit }: Keyspace, { replicationIds, offset, dbIndex }: Position): void {
  if (offset !== log.head) log.restartAt(offset);
  unit.effects.setSelectedDatabase(dbIndex);
  history.change(replicationIds);
}

/** Two files have the same position id only if they contain the same data. */
export function formatPositionId({ replicationIds, offset }: Position): string {
  return `${replicationIds.id}:${offset}`;
}

/** The `repl-` fields are Redis's. They are omitted while the log does not count every write. */
export function buildPositionFields({ history, log, unit }: Keyspace): AuxFields {
  const fields = { [INCARNATION_FIELD]: history.current.incarnation };
  if (!log.isActive && history.current.isOwn) return fields;
  const id = history.getResumeId(log.head);
  return {
    ...fields,
    ...buildReplicationFields({
      replicationIds: { ...history.current, id },
      offset: log.head,
      dbIndex: unit.effects.headDbIndex,
    }),
  };
}

/** The aux fields from which a replica, or a restarted node, continues the log. */
export function buildReplicationFields({ replicationIds, offset, dbIndex }: Position): AuxFields {
  const fields = { 'repl-stream-db': dbIndex, 'repl-id': replicationIds.id, 'repl-offset': offset };
  return replicationIds.terms.length === 0 ? fields : { ...fields, [TERMS_FIELD]: formatTerms(replicationIds.terms) };
}

export function readTermsField(aux: ReadonlyMap<string, string>): TermStart[] {
  return parseTerms(aux.get(TERMS_FIELD) ?? '');
}

/** The result has a new incarnation, since writes after the snapshot may have been acknowledged. */
export function parsePositionFields(
  aux: ReadonlyMap<string, string>,
  { databases, platform }: Keyspace,
): Position | undefined {
  const id = aux.get('repl-id') ?? '';
  const offset = Number(aux.get('repl-offset'));
  const dbIndex = Math.max(Number(aux.get('repl-stream-db')), 0);
  const isValid = /^[0-9a-f]{40}$/.test(id) && Number.isSafeInteger(offset) && offset >= 0;
  if (!isValid || !Number.isInteger(dbIndex) || dbIndex >= databases.length) return undefined;
  return {
    replicationIds: { ...createReplicationIds(platform.random, id), isOwn: true, terms: readTermsField(aux) },
    offset,
    dbIndex,
  };
}
