/**
 * The comment line in which an AOF records its replication ids and log offset. Redis and Valkey skip it.
 *
 *     #SLOTKEEP:2 id=… offset=… db=… previous=… previous-end=… incarnation=… own=1 lossless=1 beside=…
 *                 terms=… state=<node id>.<generation> crc=<CRC-32 of the line up to here>
 *
 * Version 1 ends after `beside`. The SELECT that follows each annotation is not part of the log.
 */
import { formatTerms, parseTerms } from '../../log/terms.ts';
import type { Position, StateFileVersion } from '../storage.ts';
import { formatCheckedLine, LINE_PREFIX, parseCheckedLine } from './checked-line.ts';

export interface Annotation extends Position {
  /** If true in the file's last annotation, the file contains every acknowledged write. */
  readonly isLossless: boolean;
  /** Fingerprints of the other files in the data directory that contain nothing newer than the AOF. */
  readonly siblingFingerprints: readonly string[];
  readonly stateFileVersion: StateFileVersion | undefined;
}

const ID = '([0-9a-f]{40})';
const VERSION_1_FIELDS =
  `id=${ID} offset=(\\d{1,15}) db=(\\d{1,9}) previous=${ID} previous-end=(-1|\\d{1,15}) ` +
  `incarnation=${ID} own=([01]) lossless=([01]) beside=([0-9a-f,]*)`;
const VERSION_1_LINE = new RegExp(`^${LINE_PREFIX}1 ${VERSION_1_FIELDS}$`);
const VERSION_2_FIELDS = new RegExp(`^${VERSION_1_FIELDS} terms=([0-9a-f.,]*) state=(?:(\\w+)\\.(\\d{1,15}))?$`);

export function encodeAnnotation({
  replicationIds,
  offset,
  dbIndex,
  isLossless,
  siblingFingerprints,
  stateFileVersion,
}: Annotation): Buffer {
  const { id, previousId, previousEndOffset, incarnation, isOwn, terms } = replicationIds;
  const state = stateFileVersion === undefined ? '' : `${stateFileVersion.nodeId}.${stateFileVersion.generation}`;
  const line = formatCheckedLine(
    `id=${id} offset=${offset} db=${dbIndex} previous=${previousId} previous-end=${previousEndOffset} ` +
      `incarnation=${incarnation} own=${Number(isOwn)} lossless=${Number(isLossless)} beside=${siblingFingerprints.join()} ` +
      `terms=${formatTerms(terms)} state=${state}`,
  );
  return Buffer.from(`${line}\r\n*2\r\n$6\r\nSELECT\r\n$${String(dbIndex).length}\r\n${dbIndex}\r\n`);
}

/** Returns undefined if `line` is corrupt or has an unknown version. */
export function parseAnnotation(line: string): Annotation | undefined {
  const checkedLine = parseCheckedLine(line);
  const match = checkedLine?.version === 2 ? VERSION_2_FIELDS.exec(checkedLine.fields) : VERSION_1_LINE.exec(line);
  if (match === null) return undefined;
  const [
    ,
    id,
    offset,
    dbIndex,
    previousId,
    previousEnd,
    incarnation,
    own,
    lossless,
    siblingFingerprints,
    ...version2Fields
  ] = match;
  const [terms = '', nodeId, generation] = version2Fields;
  const previousEndOffset = Number(previousEnd);
  return {
    replicationIds: { id, previousId, previousEndOffset, incarnation, isOwn: own === '1', terms: parseTerms(terms) },
    offset: Number(offset),
    dbIndex: Number(dbIndex),
    isLossless: lossless === '1',
    siblingFingerprints: siblingFingerprints.split(','),
    stateFileVersion: nodeId === undefined ? undefined : { nodeId, generation: Number(generation) },
  };
}
