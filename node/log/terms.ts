/**
 * Records which primary wrote which part of a shard's log.
 *
 * A primary starts its term with a marker in the log, `PING slotkeep-term:<start>`, which is a no-op on other servers.
 * Every copy that applies the log therefore knows the term of its last byte, and two copies can be ordered by term and
 * offset, as in Raft. Snapshots and AOF annotations carry the list for the part of the log that they replace.
 */

export interface TermStart {
  /** The first `SHARD_TAG_LENGTH` digits of the shard's id. */
  readonly shardTag: string;
  /** With `version`, names the shard record under which the primary began to serve. */
  readonly generation: number;
  readonly version: number;
  /** The log offset of the marker. */
  readonly offset: number;
  /** False if the primary could not confirm that it held every committed write. */
  readonly isVerified: boolean;
}

export const SHARD_TAG_LENGTH = 8;
export const TERM_MARKER_PREFIX = 'slotkeep-term:';
/** Keeps an annotation within the 1,024 bytes that Valkey reads as one line. */
const MAX_TERM_COUNT = 8;
const TERM_START = /^([0-9a-f]{8})\.(\d{1,15})\.(\d{1,15})\.(\d{1,15})\.([01])$/;

/** The result matches `[0-9a-f.,]*`. */
export function formatTerms(terms: readonly TermStart[]): string {
  return terms
    .map(({ shardTag, generation, version, offset, isVerified }) =>
      [shardTag, generation, version, offset, Number(isVerified)].join('.'),
    )
    .join();
}

/** Skips malformed entries. */
export function parseTerms(text: string): TermStart[] {
  return text.split(',').flatMap((entry) => {
    const [, shardTag, generation, version, offset, verified] = TERM_START.exec(entry) ?? [];
    if (shardTag === undefined) return [];
    const numbers = { generation: Number(generation), version: Number(version), offset: Number(offset) };
    return [{ shardTag, ...numbers, isVerified: verified === '1' }];
  });
}

/** A full list drops its oldest term, unless that is the only unverified one, which `findLostWrites` needs. */
export function appendTerm(terms: readonly TermStart[], start: TermStart): TermStart[] {
  const shardTerms = [...terms.filter(({ shardTag }) => shardTag === start.shardTag), start];
  if (shardTerms.length <= MAX_TERM_COUNT) return shardTerms;
  return shardTerms.toSpliced(shardTerms.findLastIndex(({ isVerified }) => !isVerified) === 0 ? 1 : 0, 1);
}

/** A point in a shard's log. `term` is undefined if the copy knows of no term, as in data of release 0.1.0. */
export interface LogPosition {
  readonly term: TermStart | undefined;
  readonly offset: number;
}

/** Returns the position after the first `offset` bytes of a log that has these `terms`. */
export function getLogPosition(terms: readonly TermStart[], offset: number): LogPosition {
  return { term: terms.findLast((term) => term.offset < offset), offset };
}

type TermOrder = Pick<TermStart, 'generation' | 'version'>;

export function compareTerms(a: TermOrder, b: TermOrder): number {
  return a.generation - b.generation || a.version - b.version;
}

export function isForeignTerm(term: TermStart | undefined, shardId: string): boolean {
  return term !== undefined && !shardId.startsWith(term.shardTag);
}

/** Positive if `a` is ahead of `b` in the log of the shard `shardId`. Another shard's data is behind all of its own. */
export function comparePositions(a: LogPosition, b: LogPosition, shardId: string): number {
  const [isAForeign, isBForeign] = [isForeignTerm(a.term, shardId), isForeignTerm(b.term, shardId)];
  if (isAForeign || isBForeign) return Number(isBForeign) - Number(isAForeign);
  return (a.term && b.term && compareTerms(a.term, b.term)) || a.offset - b.offset;
}

export interface LogExtent {
  readonly terms: readonly TermStart[];
  readonly offset: number;
  readonly committedOffset: number;
}

/** Writes on a replica that may have been acknowledged, and that are missing on its primary. */
export interface LostWrites {
  readonly startOffset: number;
  readonly endOffset: number;
  /** An operator accepted the loss, with CLUSTER FAILOVER TAKEOVER. */
  readonly isAccepted: boolean;
}

/**
 * Returns the writes of `replica`, other than an uncommitted tail, that a full sync from a log with `primaryTerms`
 * would lose.
 */
export function findLostWrites(replica: LogExtent, primaryTerms: readonly TermStart[]): LostWrites | undefined {
  const lastReplicaTerm = replica.terms.at(-1);
  if (lastReplicaTerm === undefined || lastReplicaTerm.shardTag !== primaryTerms[0]?.shardTag) return undefined;
  const nextPrimaryTerm = primaryTerms.find((term) => compareTerms(term, lastReplicaTerm) > 0);
  const firstConsecutiveTerm = primaryTerms[primaryTerms.length < MAX_TERM_COUNT ? 0 : 1];
  const lacksLastTerm =
    compareTerms(firstConsecutiveTerm, lastReplicaTerm) < 0 &&
    !primaryTerms.some((term) => compareTerms(term, lastReplicaTerm) === 0);
  const startOffset = Math.min(
    nextPrimaryTerm?.offset ?? replica.offset,
    lacksLastTerm ? lastReplicaTerm.offset : replica.offset,
  );
  // `committedOffset` lags, so it bounds the loss only if the next primary confirmed that it held every committed write.
  const endOffset = nextPrimaryTerm?.isVerified === false ? replica.offset : replica.committedOffset;
  if (endOffset <= startOffset) return undefined;
  return {
    startOffset,
    endOffset,
    isAccepted: nextPrimaryTerm !== undefined && nextPrimaryTerm.generation !== lastReplicaTerm.generation,
  };
}
